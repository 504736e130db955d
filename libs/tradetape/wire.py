"""The shapes that cross HTTP. Commands refuse unknown fields, so that a typo cannot pass for a default."""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Literal

from msgspec import Meta, Struct

from tradetape.errors import Problem
from tradetape.events.calls import CallKey, Prompt, Reply
from tradetape.events.data import Withheld
from tradetape.events.market import Kind
from tradetape.events.values import Failure
from tradetape.strategies.graph import BriefBlock, Name
from tradetape.views.runs import RunView

SERVICES = ("api", "ingest", "orchestrator", "gateway", "risk", "execution", "review", "relay", "projector")

MAX_SYMBOLS = 100
MAX_UPLOAD_BYTES = 256 * 1024 * 1024

Word = Annotated[str, Meta(max_length=200)]


class ProblemDocument(Struct, frozen=True, kw_only=True):
    """RFC 9457, with a stable `code` for programs."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str

    @classmethod
    def of(cls, problem: Problem, status: int | None = None) -> "ProblemDocument":
        known = HTTPStatus(status or problem.status)
        return cls(title=known.phrase, status=known.value, detail=problem.message, code=problem.code)


class RunCommand(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Starts one run for each symbol. `strategy_toml`, a whole strategy file, wins over `strategy`."""

    symbols: Annotated[tuple[Word, ...], Meta(min_length=1, max_length=MAX_SYMBOLS)]
    date: Word | None = None
    strategy: Word = "committee"
    strategy_toml: Annotated[str, Meta(max_length=500_000)] | None = None
    model: Word | None = None
    deep_model: Word | None = None
    analysts: Annotated[tuple[Word, ...], Meta(max_length=64)] | None = None
    rounds: int | None = None
    trade: bool = False


class Submitted(Struct, frozen=True, kw_only=True):
    runs: tuple[RunView, ...]


class Report(Struct, frozen=True, kw_only=True):
    agent: str
    title: str
    round: int
    text: str


class LiveText(Struct, frozen=True, kw_only=True):
    """Part of a reply that is being written. A new attempt starts again, and the completed call replaces it."""

    call: CallKey
    attempt: int
    # Counts this attempt's parts from 0, so that a reader can drop those that it already has.
    sequence: int
    text: str
    reasoning: str


class ImportView(Struct, frozen=True, kw_only=True):
    import_id: str
    status: Literal["running", "finished", "failed"]
    source: str | None = None
    symbols: int = 0
    added: dict[Kind, int] = {}
    unchanged: int = 0
    withheld: tuple[Withheld, ...] = ()
    error: Failure | None = None


class Coverage(Struct, frozen=True, kw_only=True):
    symbol: str
    kind: Kind
    count: int
    first: datetime
    last: datetime
    fixture: bool = False


class Fault(Struct, frozen=True, kw_only=True):
    code: str
    message: str
    position: int | None = None


class Verification(Struct, frozen=True, kw_only=True):
    ok: bool
    events: int
    position: int
    digest: str
    faults: tuple[Fault, ...]


class Rebuilt(Struct, frozen=True, kw_only=True):
    position: int


class ServiceStatus(Struct, frozen=True, kw_only=True):
    name: str
    state: Literal["running", "starting", "stopped", "unreachable"]
    pid: int | None = None
    # For a consumer: how many events it has yet to see.
    lag: int | None = None


class StackStatus(Struct, frozen=True, kw_only=True):
    api_url: str | None
    services: tuple[ServiceStatus, ...]
    position: int | None = None


# Between an agent and the gateway.


class BriefRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """There is no symbol and no date to ask for: both are the run's."""

    block: Name
    query: BriefBlock


class CallRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    call: CallKey
    prompt: Prompt


class CallResult(Struct, frozen=True, kw_only=True):
    reply: Reply | None = None
    failure: Failure | None = None
