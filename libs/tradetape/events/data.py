"""Market data arriving, and runs asking for it."""

from typing import Literal

from msgspec import Struct

from tradetape.events.envelope import BlobRef, Event, Instant, event
from tradetape.events.market import Kind
from tradetape.events.values import Failure

# "empty" is a source's word that there is nothing; the last two mean that nobody knows.
DataState = Literal["ok", "empty", "unavailable", "throttled"]


def market_stream(symbol: str) -> str:
    return f"market-{symbol}"


def import_stream(import_id: str) -> str:
    return f"import-{import_id}"


def fetch_stream(request_id: str) -> str:
    return f"fetch-{request_id}"


@event("data.ingested")
class DataIngested(Event, frozen=True, kw_only=True):
    """New data for one symbol. `data` is a list of datums, from which the market table can be rebuilt."""

    symbol: str
    source: str
    counts: dict[Kind, int]
    data: BlobRef


@event("import.requested")
class ImportRequested(Event, frozen=True, kw_only=True):
    import_id: str
    name: str
    size: int


class Withheld(Struct, frozen=True, kw_only=True):
    """Items that no agent will see, and why."""

    code: str
    count: int
    message: str


@event("import.finished")
class ImportFinished(Event, frozen=True, kw_only=True):
    import_id: str
    source: str
    symbols: int
    added: dict[Kind, int]
    unchanged: int
    withheld: tuple[Withheld, ...]


@event("import.failed")
class ImportFailed(Event, frozen=True, kw_only=True):
    import_id: str
    failure: Failure


class Need(Struct, frozen=True, kw_only=True):
    """One kind of data about one symbol, from `days` before the run's instant."""

    symbol: str
    kind: Kind
    days: int


@event("data.requested")
class DataRequested(Event, frozen=True, kw_only=True):
    as_of: Instant
    needs: tuple[Need, ...]


class Supply(Struct, frozen=True, kw_only=True):
    symbol: str
    kind: Kind
    state: DataState
    cause: str | None = None


@event("data.resolved")
class DataResolved(Event, frozen=True, kw_only=True):
    """Ingest has done what it can for a request. The run may now pin its data."""

    supplies: tuple[Supply, ...]
