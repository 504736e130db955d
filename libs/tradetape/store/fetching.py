"""Asking ingest for data, and waiting for its answer."""

from contextlib import aclosing
from datetime import datetime

from tradetape.events import Draft, derive_id
from tradetape.events.data import DataRequested, DataResolved, Need, Supply, fetch_stream
from tradetape.store.database import Store


async def request_data(store: Store, request_id: str, as_of: datetime, needs: tuple[Need, ...]) -> tuple[Supply, ...]:
    """Asking again with the same id waits for the first request's answer."""
    request = DataRequested(as_of=as_of, needs=needs)
    await store.append_once(
        Draft(fetch_stream(request_id), request, derive_id(request_id, request.TYPE), correlation_id=request_id)
    )
    async with aclosing(store.follow(correlation_id=request_id)) as events:
        answers = (each async for each in events if each.type == DataResolved.TYPE)
        return (await anext(answers)).decode_as(DataResolved).supplies
