"""Importing uploaded files. An import commits whole or not at all, and repeating it changes nothing."""

import asyncio
from collections import Counter
from contextlib import suppress

import structlog

from tradetape.errors import Problem
from tradetape.events import Draft, Event, derive_id
from tradetape.events.data import ImportFailed, ImportFinished, ImportRequested, import_stream
from tradetape.events.market import Datum, identify
from tradetape.events.values import Failure
from tradetape.store import UNAVAILABLE, DuplicateEvent, Store, market, uploads

log = structlog.get_logger()


async def import_uploads(store: Store) -> None:
    # One import at a time, over all copies: each must see what the last has stored.
    async with store.exclusive("imports") as lock:
        with store.watch(uploads.CHANNEL) as watch:
            while True:
                while waiting := await uploads.next_waiting(lock):
                    await _import(store, *waiting)
                await watch.changed()


async def _import(store: Store, import_id: str, upload: bytes) -> None:
    try:
        await _store(store, import_id, upload)
    except UNAVAILABLE:
        raise
    except Exception as error:
        if isinstance(error, Problem):
            failure = Failure(code=error.code, message=error.message)
        else:
            # A file that breaks the reader must not block every import behind it.
            log.exception("import_failed", import_id=import_id)
            failure = Failure(code="internal_error", message="The import failed; see `tradetape logs ingest`.")
        with suppress(DuplicateEvent):
            await store.append(_outcome(import_id, ImportFailed(import_id=import_id, failure=failure)))
        await uploads.remove(store, import_id)


async def _store(store: Store, import_id: str, upload: bytes) -> None:
    from tradetape.market import archive, stockbench

    name = (await store.stream(import_stream(import_id)))[0].decode_as(ImportRequested).name
    parsed = await asyncio.to_thread(lambda: stockbench.read(archive.unpack(name, upload)))
    fresh: dict[str, list[Datum]] = {}
    for symbol, data in parsed.data.items():
        if unseen := await market.unseen(store, symbol, data):
            fresh[symbol] = unseen
    added = Counter(identify(datum)[0] for data in fresh.values() for datum in data)
    finished = ImportFinished(
        import_id=import_id,
        source=stockbench.SOURCE,
        symbols=len(parsed.data),
        added=dict(added),
        unchanged=sum(len(market.distinct(data)) for data in parsed.data.values()) - added.total(),
        withheld=parsed.withheld,
    )
    async with store.transaction() as transaction:
        await uploads.remove(transaction, import_id)
        outcome = _outcome(import_id, finished)
        await market.ingest(transaction, stockbench.SOURCE, fresh, outcome, correlation_id=import_id)


def _outcome(import_id: str, fact: Event) -> Draft:
    return Draft(import_stream(import_id), fact, derive_id(import_id, "outcome"), correlation_id=import_id)
