"""Follow tradetape's events over NATS from any position, with none lost or repeated.

    NATS_URL=$(tradetape token nats) TRADETAPE_API_URL=... TRADETAPE_TOKEN=... python subscriber.py [AFTER]

The stream keeps only a day and may repeat itself. So this drops a position that it has seen, and reads any that are
missing from the API, which has them all.
"""

import asyncio
import json
import os
import sys

import httpx
import nats
from httpx_sse import aconnect_sse


async def from_the_api(after):
    url, token = os.environ["TRADETAPE_API_URL"], os.environ["TRADETAPE_TOKEN"]
    async with (
        httpx.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {token}"}) as http,
        aconnect_sse(http, "GET", "/v1/events", params={"after": after, "follow": False}) as source,
    ):
        source.response.raise_for_status()
        async for message in source.aiter_sse():
            if message.data and message.event != "end":
                yield json.loads(message.data)


async def events(after):
    # The read-only user may listen only on inboxes with this prefix.
    async with await nats.connect(os.environ["NATS_URL"], inbox_prefix="subscriber") as client:
        stream = await client.jetstream().subscribe(
            "tradetape.events.>", stream="TRADETAPE_EVENTS", ordered_consumer=True, deliver_policy="last"
        )
        async for event in from_the_api(after):
            after = event["position"]
            yield event
        async for message in stream.messages:
            event = json.loads(message.data)
            if event["position"] == after + 1:
                after += 1
                yield event
            elif event["position"] > after:
                async for missed in from_the_api(after):
                    after = missed["position"]
                    yield missed


async def main():
    async for event in events(int(sys.argv[1]) if sys.argv[1:] else 0):
        print(event["position"], event["type"], flush=True)


asyncio.run(main())
