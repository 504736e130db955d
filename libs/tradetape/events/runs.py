"""The life of a run, on the stream `run-<id>`."""

from datetime import date

from msgspec import Struct

from tradetape.events.data import DataState, Supply
from tradetape.events.envelope import Blob, BlobRef, Draft, Event, Instant, derive_id, event
from tradetape.events.instrument import Instrument
from tradetape.events.values import Decision, Failure, Rating


def run_stream(run_id: str) -> str:
    return f"run-{run_id}"


def on_run(run_id: str, fact: Event, *identity: object, blobs: tuple[Blob, ...] = ()) -> Draft:
    """A draft for a run's stream. Its id comes from `identity`, so that a retry cannot record it twice."""
    event_id = derive_id(run_id, fact.TYPE, *identity)
    return Draft(run_stream(run_id), fact, event_id, correlation_id=run_id, blobs=blobs)


class Agent(Struct, frozen=True, kw_only=True):
    """Who speaks in a run, so that any reader can draw its progress without reading the strategy."""

    name: str
    title: str
    stage: str
    tier: str
    rounds: int = 1


class ModelChoice(Struct, frozen=True, kw_only=True):
    model: str


@event("run.requested")
class RunRequested(Event, frozen=True, kw_only=True):
    """Everything that was asked for. `graph` is the whole strategy; its hash is the strategy's fingerprint."""

    run_id: str
    instruments: tuple[Instrument, ...]
    date: date
    # Null for a run dated now, whose instant is fixed when its data is pinned.
    as_of: Instant | None
    strategy: str
    graph: BlobRef
    agents: tuple[Agent, ...]
    models: dict[str, ModelChoice]
    trade: bool
    command_hash: str
    release: str


@event("run.started")
class RunStarted(Event, frozen=True, kw_only=True):
    """From here the run sees only data that was known at `as_of` and logged by `data_position`."""

    as_of: Instant
    data_position: int
    supplies: tuple[Supply, ...]


@event("data.read")
class DataRead(Event, frozen=True, kw_only=True):
    """A brief, exactly as it was handed to a block."""

    block: str
    state: DataState
    brief: BlobRef


@event("agent.concluded")
class AgentConcluded(Event, frozen=True, kw_only=True):
    agent: str
    iteration: int
    conclusion: str
    rating: Rating | None
    report: BlobRef


@event("agent.abstained")
class AgentAbstained(Event, frozen=True, kw_only=True):
    agent: str
    cause: str


@event("run.flagged")
class RunFlagged(Event, frozen=True, kw_only=True):
    """A reason to distrust the result. It never changes the result."""

    code: str
    message: str
    agent: str | None = None
    sentence: str | None = None


@event("decision.proposed")
class DecisionProposed(Event, frozen=True, kw_only=True):
    """What a run decided for one instrument. Only the risk gate can turn it into an order."""

    run_id: str
    instrument: Instrument
    as_of: Instant
    decision: Decision
    trade: bool


@event("run.finished")
class RunFinished(Event, frozen=True, kw_only=True):
    pass


@event("run.failed")
class RunFailed(Event, frozen=True, kw_only=True):
    failure: Failure
    agent: str | None = None
