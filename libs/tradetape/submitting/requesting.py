"""From a command to requested runs. All that can be wrong with it is found here, before any model call."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

import tradetape
from tradetape.backtests import estimating
from tradetape.backtests.history import one_market
from tradetape.errors import BadInput
from tradetape.events import Blob, Draft
from tradetape.events.instrument import Instrument
from tradetape.events.runs import Repeats, RunRequested, on_run
from tradetape.market.markets import market_of, parse_day, resolve
from tradetape.runtime import Service
from tradetape.strategies.graph import Strategy
from tradetape.submitting import planning
from tradetape.submitting.availability import require_price
from tradetape.submitting.planning import new_id
from tradetape.wire.grids import Estimate
from tradetape.wire.runs import RunCommand


@dataclass(frozen=True)
class _Planned:
    strategy: Strategy
    variants: tuple[str, ...]
    # The instruments of each question that the command asks.
    questions: list[tuple[Instrument, ...]]


async def submit(service: Service, command: RunCommand, idempotency_key: str | None) -> list[str]:
    """Request all of the command's runs or none, and return their ids."""
    planned = _planned(command)
    runs = {
        instruments: tuple(new_id(idempotency_key, "run", number, repeat) for repeat in range(command.repeat))
        for number, instruments in enumerate(planned.questions)
    }
    run_ids = [run_id for repeats in runs.values() for run_id in repeats]
    await planning.once(
        service.store, run_ids[0], command, lambda hashed: _requests(service, command, planned, runs, hashed)
    )
    return run_ids


async def estimate(service: Service, command: RunCommand) -> Estimate:
    planned = _planned(command)
    models = await planning.models_for(service, planned.strategy.agents(), command, must_be_priced=False)
    cost = await estimating.run_cost(service.store, planned.strategy, models, len(planned.questions[0]))
    return estimating.estimate([(cost, len(planned.questions) * command.repeat)])


def _planned(command: RunCommand) -> _Planned:
    instruments = tuple(dict.fromkeys(resolve(symbol) for symbol in command.symbols))
    strategy, variants = planning.graph_of(command)
    if command.holdings and not strategy.holdings_days:
        raise BadInput("holdings_unread", f"The strategy {strategy.name} does not read holdings; leave them out.")
    if not strategy.is_portfolio:
        return _Planned(strategy, variants, [(each,) for each in instruments])
    one_market(instruments)
    planning.require_portfolio_size(strategy, len(instruments))
    planning.require_tradable(strategy, command.trade)
    if command.repeat > 1:
        message = (
            f"--repeat tallies one rating, and {strategy.name} gives many; repeat it with `tradetape grids start`."
        )
        raise BadInput("portfolio_not_tallied", message)
    return _Planned(strategy, variants, [instruments])


async def _requests(
    service: Service,
    command: RunCommand,
    planned: _Planned,
    runs: dict[tuple[Instrument, ...], tuple[str, ...]],
    request_hash: str,
) -> list[Draft]:
    now, quorum, strategy = datetime.now(UTC), _quorum(command), planned.strategy
    day = parse_day(command.date) if command.date is not None else None
    instants = {instruments: _instant(instruments[0], day, now) for instruments in runs}
    agents = strategy.agents()
    models = await planning.models_for(service, agents, command, must_be_priced=command.budget_usd is not None)
    graph, given = Blob.of(strategy), Blob.of(command)
    holdings = Blob.of(command.holdings) if command.holdings else None
    drafts: list[Draft] = []
    for instruments, run_ids in runs.items():
        for instrument in instruments:
            await require_price(service.store, instrument, instants[instruments] or now)
        for repeat, run_id in enumerate(run_ids, start=1):
            request = RunRequested(
                run_id=run_id,
                instruments=instruments,
                date=day or market_of(instruments[0]).day_of(now),
                as_of=instants[instruments],
                strategy=strategy.name,
                variants=planned.variants,
                graph=graph.ref,
                agents=agents,
                models={agent: choice.for_repeat(repeat) for agent, choice in models.items()},
                trade=command.trade and command.repeat == 1,
                budget_usd=command.budget_usd,
                command=given.ref,
                request_hash=request_hash,
                release=tradetape.__version__,
                repeats=Repeats(run_ids=run_ids, quorum=quorum) if command.repeat > 1 else None,
                holdings=holdings.ref if holdings else None,
                account_id=command.account,
            )
            blobs = () if drafts else (graph, given, *filter(None, [holdings]))
            drafts.append(on_run(run_id, request, blobs=blobs))
    return drafts


def _quorum(command: RunCommand) -> int | None:
    majority = command.repeat // 2 + 1
    if command.agree is None:
        return majority if command.trade else None
    if not command.trade or command.repeat == 1:
        raise BadInput("bad_agree", "--agree decides whether repeats are traded; give --repeat and --trade with it.")
    if not majority <= command.agree <= command.repeat:
        raise BadInput("bad_agree", f"--agree is {command.agree}; use a majority, from {majority} to {command.repeat}.")
    return command.agree


def _instant(instrument: Instrument, day: date | None, now: datetime) -> datetime | None:
    """The end of the day in the instrument's market, or None where that is still to come and means now."""
    home = market_of(instrument)
    today = home.day_of(now)
    if day and day > today:
        raise BadInput("future_date", f"{day} is in the future in {home.zone}; use {today} or an earlier date.")
    return home.end_of(day) if day and day < today else None
