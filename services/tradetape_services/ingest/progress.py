"""Telling a waiting user how far a job has got, at no cost to a job that is quick."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from tradetape.store import UNAVAILABLE, Store, jobs

EVERY_S = 0.5

# Any thread may call it.
Report = Callable[[str], None]


@asynccontextmanager
async def reporting(store: Store, position: int) -> AsyncIterator[Report]:
    latest = ""

    def report(text: str) -> None:
        nonlocal latest
        latest = text

    async def write() -> None:
        written = ""
        while True:
            await asyncio.sleep(EVERY_S)
            if latest != written:
                written = latest
                with suppress(*UNAVAILABLE):
                    await jobs.report(store, position, written)

    writer = asyncio.create_task(write())
    try:
        yield report
    finally:
        writer.cancel()
