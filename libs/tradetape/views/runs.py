"""A run, folded from everything that carries its id: its own stream, and the trade that it led to."""

from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from functools import reduce
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tradetape.events import Event, Recorded
from tradetape.events.accounts import AccountWaiting, OrderSkipped
from tradetape.events.calls import CallCompleted, CallStarted
from tradetape.events.runs import (
    AgentAbstained,
    AgentConcluded,
    DecisionProposed,
    RunFailed,
    RunFinished,
    RunFlagged,
    RunRequested,
    RunStarted,
)
from tradetape.events.values import Failure, Rating
from tradetape.views import orders
from tradetape.views.orders import OrderView

Status = Literal["queued", "running", "paused", "finished", "failed", "cancelled"]
OPEN: tuple[Status, ...] = ("queued", "running")

HANDLES: tuple[type[Event], ...] = (
    RunRequested,
    RunStarted,
    CallStarted,
    CallCompleted,
    AgentConcluded,
    AgentAbstained,
    RunFlagged,
    DecisionProposed,
    RunFinished,
    RunFailed,
    OrderSkipped,
    AccountWaiting,
    *orders.HANDLES,
)
_HANDLED = {cls.TYPE for cls in HANDLES}


class AgentView(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    stage: str
    rounds: int
    round: int = 1
    state: Literal["waiting", "working", "done", "abstained", "failed"] = "waiting"
    rating: Rating | None = None
    conclusion: str | None = None


class TradeView(Struct, frozen=True, kw_only=True):
    """What became of a decision that was to be traded. `settled` once no more can happen with today's data."""

    settled: bool = False
    skipped_because: str | None = None
    order: OrderView | None = None


class RunView(Struct, frozen=True, kw_only=True):
    run_id: str
    position: int
    status: Status
    symbol: str
    fixture: bool
    date: date
    as_of: datetime | None
    strategy: str
    fingerprint: str
    model: str
    deep_model: str
    requested_at: datetime
    agents: tuple[AgentView, ...]
    trade: TradeView | None
    ended_at: datetime | None = None
    rating: Rating | None = None
    entry: Decimal | None = None
    stop: Decimal | None = None
    target: Decimal | None = None
    horizon: int | None = None
    thesis: str | None = None
    model_calls: int = 0
    # These are null once any call's figure is unknown. A partial sum would pass for the whole.
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost_usd: Decimal | None = Decimal(0)
    flags: tuple[RunFlagged, ...] = ()
    error: Failure | None = None

    @property
    def settled(self) -> bool:
        """Whether there is nothing more to wait for."""
        trading = self.status == "finished" and self.trade is not None and not self.trade.settled
        return self.status not in OPEN and not trading


def fold(events: Iterable[Recorded]) -> RunView | None:
    start: RunView | None = None
    return reduce(evolve, events, start)


def evolve(view: RunView | None, recorded: Recorded) -> RunView | None:
    if recorded.type not in _HANDLED:
        return view
    fact = recorded.decode()
    if isinstance(fact, RunRequested):
        return _requested(fact, recorded)
    if view is None:
        return None
    match fact:
        case RunStarted():
            return replace(view, status="running", as_of=fact.as_of)
        case CallStarted():
            return _agent(view, fact.call.agent, state="working", round=fact.call.iteration)
        case CallCompleted():
            return _spent(view, fact)
        case AgentConcluded():
            return _agent(view, fact.agent, state="done", conclusion=fact.conclusion, rating=fact.rating)
        case AgentAbstained():
            return _agent(view, fact.agent, state="abstained", conclusion=fact.cause)
        case RunFlagged():
            return replace(view, flags=(*view.flags, fact))
        case DecisionProposed(decision=decision):
            return replace(view, **{name: getattr(decision, name) for name in decision.__struct_fields__})
        case RunFinished():
            return replace(view, status="finished", ended_at=recorded.recorded_at)
        case RunFailed():
            agents = tuple(replace(a, state="failed") if a.state == "working" else a for a in view.agents)
            return replace(view, status="failed", error=fact.failure, agents=agents, ended_at=recorded.recorded_at)
        case _:
            return replace(view, trade=_trade(view.trade or TradeView(), fact, recorded))


def _requested(fact: RunRequested, recorded: Recorded) -> RunView:
    return RunView(
        run_id=fact.run_id,
        position=recorded.position,
        status="queued",
        symbol=",".join(instrument.symbol for instrument in fact.instruments),
        fixture=any(instrument.fixture for instrument in fact.instruments),
        date=fact.date,
        as_of=fact.as_of,
        strategy=fact.strategy,
        fingerprint=fact.graph.sha256,
        model=fact.models["quick"].model,
        deep_model=fact.models["deep"].model,
        requested_at=recorded.recorded_at,
        agents=tuple(AgentView(name=a.name, title=a.title, stage=a.stage, rounds=a.rounds) for a in fact.agents),
        trade=TradeView() if fact.trade else None,
    )


def _agent(view: RunView, name: str, **changes: object) -> RunView:
    return replace(view, agents=tuple(replace(a, **changes) if a.name == name else a for a in view.agents))


def _spent(view: RunView, call: CallCompleted) -> RunView:
    usage = call.usage
    return replace(
        view,
        model_calls=view.model_calls + 1,
        input_tokens=None if view.input_tokens is None or not usage else view.input_tokens + usage.input_tokens,
        output_tokens=None if view.output_tokens is None or not usage else view.output_tokens + usage.output_tokens,
        cost_usd=None if view.cost_usd is None or call.cost_usd is None else view.cost_usd + call.cost_usd,
    )


def _trade(trade: TradeView, fact: Event, recorded: Recorded) -> TradeView:
    if isinstance(fact, OrderSkipped):
        return replace(trade, settled=True, skipped_because=fact.message)
    if isinstance(fact, AccountWaiting):
        return replace(trade, settled=True)
    order = orders.evolve(trade.order, recorded)
    over = order is not None and (order.status in ("refused", "cancelled") or order.review is not None)
    return replace(trade, order=order, settled=over)
