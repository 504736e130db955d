"""The market table. Every read goes through `known`, which holds the promise of no future."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from tradetape.events import Blob, Draft
from tradetape.events.data import DataIngested, market_stream
from tradetape.events.envelope import canonical
from tradetape.events.market import Bar, Datum, Kind, identify
from tradetape.store.log import Log
from tradetape.wire.data import Coverage

BEGINNING = datetime(1800, 1, 1, tzinfo=UTC)
_ANY_POSITION = 2**63 - 1
_DATUM = msgspec.json.Decoder(Datum)


async def known(
    log: Log, symbol: str, kind: Kind, as_of: datetime, *, since: datetime = BEGINNING, position: int | None = None
) -> list[Datum]:
    """The latest revision of each datum known after `since` and by `as_of`, oldest first.

    With a `position`, whatever was ingested later is left out too, so the answer never changes.
    """
    rows = await log.sql.fetch(
        """
        select body from (
            select distinct on (key) key, known_at, body from market_data
            where symbol = $1 and kind = $2 and known_at <= $3 and known_at > $4 and position <= $5
            order by key, known_at desc, position desc
        ) latest order by known_at, key collate "C"
        """,
        symbol,
        kind,
        as_of,
        since,
        _ANY_POSITION if position is None else position,
    )
    return [_DATUM.decode(row[0]) for row in rows]


async def bars(log: Log, symbol: str, as_of: datetime, since: datetime) -> list[Bar]:
    return [bar for bar in await known(log, symbol, "bars", as_of, since=since) if isinstance(bar, Bar)]


async def span(log: Log, symbol: str, kind: Kind) -> tuple[datetime, datetime] | None:
    """When the first and the last datum became known, or None if there is none."""
    query = "select min(known_at), max(known_at) from market_data where symbol = $1 and kind = $2"
    ((first, last),) = await log.sql.fetch(query, symbol, kind)
    return (first, last) if first else None


async def coverage(log: Log) -> list[Coverage]:
    rows = await log.sql.fetch(
        """
        select symbol, kind, count(distinct key), min(known_at), max(known_at) from market_data
        where kind <> 'profile' group by symbol, kind order by symbol, kind
        """
    )
    return [Coverage(symbol=row[0], kind=row[1], count=row[2], first=row[3], last=row[4]) for row in rows]


def distinct(data: Sequence[Datum]) -> dict[tuple[Kind, str, datetime], Datum]:
    return {(*identify(datum), datum.known_at): datum for datum in data}


async def unseen(log: Log, symbol: str, data: Sequence[Datum]) -> list[Datum]:
    """The part of `data` that is not stored as it is, so that ingesting twice changes nothing."""
    offered = distinct(data)
    if not offered:
        return []
    rows = await log.sql.fetch(
        """
        select kind, key, known_at, body from market_data
        where symbol = $1 and kind = any($2) and known_at >= $3 order by position
        """,
        symbol,
        list({kind for kind, _, _ in offered}),
        min(datum.known_at for datum in data),
    )
    stored = {(row[0], row[1], row[2]): _DATUM.decode(row[3]) for row in rows}
    return [datum for identity, datum in offered.items() if stored.get(identity) != datum]


async def ingest(
    log: Log, source: str, data: dict[str, list[Datum]], *also: Draft, correlation_id: str | None = None
) -> None:
    """Record new data by symbol: events, blobs and rows, with any further events. Call in a transaction."""
    drafts = []
    for symbol, items in data.items():
        blob = Blob.of(items)
        counts = Counter(identify(datum)[0] for datum in items)
        fact = DataIngested(symbol=symbol, source=source, counts=dict(counts), data=blob.ref)
        drafts.append(Draft(market_stream(symbol), fact, correlation_id=correlation_id, blobs=(blob,)))
    first = await log.append(*drafts, *also) - len(also) - len(drafts) + 1
    for position, (symbol, items) in enumerate(data.items(), start=first):
        await insert(log, symbol, items, position)


async def insert(log: Log, symbol: str, data: Sequence[Datum], position: int) -> None:
    rows = []
    for datum in data:
        kind, key = identify(datum)
        rows.append((symbol, kind, datum.known_at, key, position, canonical(datum).decode()))
    await log.sql.copy_records_to_table("market_data", records=rows)
