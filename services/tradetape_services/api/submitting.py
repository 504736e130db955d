"""From a command to requested runs. All that can be wrong with it is found here, before any model call."""

from datetime import UTC, date, datetime

from msgspec.structs import replace

import tradetape
from tradetape.errors import BadInput
from tradetape.events import Blob, Draft
from tradetape.events.instrument import Instrument
from tradetape.events.runs import ModelChoice, Repeats, RunRequested, on_run
from tradetape.market.markets import market_of, parse_day, resolve
from tradetape.runtime import Service
from tradetape.wire.runs import RunCommand
from tradetape_services.api import planning
from tradetape_services.api.availability import require_price
from tradetape_services.api.common import new_id


async def submit(service: Service, command: RunCommand, idempotency_key: str | None) -> list[str]:
    """Request all of the command's runs or none, and return their ids."""
    runs = {
        instrument: tuple(new_id(idempotency_key, "run", number, repeat) for repeat in range(command.repeat))
        for number, instrument in enumerate(dict.fromkeys(resolve(symbol) for symbol in command.symbols))
    }
    run_ids = [run_id for repeats in runs.values() for run_id in repeats]
    await planning.once(service.store, run_ids[0], command, lambda hashed: _plan(service, command, runs, hashed))
    return run_ids


async def _plan(
    service: Service, command: RunCommand, runs: dict[Instrument, tuple[str, ...]], request_hash: str
) -> list[Draft]:
    now, quorum = datetime.now(UTC), _quorum(command)
    day = parse_day(command.date) if command.date is not None else None
    instants = {instrument: _instant(instrument, day, now) for instrument in runs}
    strategy, variants = planning.graph_of(command)
    agents = strategy.agents()
    models = await planning.models_for(service, agents, command, must_be_priced=command.budget_usd is not None)
    graph, given = Blob.of(strategy), Blob.of(command)
    drafts: list[Draft] = []
    for instrument, run_ids in runs.items():
        await require_price(service.store, instrument, instants[instrument] or now)
        for repeat, run_id in enumerate(run_ids):
            request = RunRequested(
                run_id=run_id,
                instruments=(instrument,),
                date=day or market_of(instrument).day_of(now),
                as_of=instants[instrument],
                strategy=strategy.name,
                variants=variants,
                graph=graph.ref,
                agents=agents,
                models={agent: _reseeded(choice, repeat) for agent, choice in models.items()},
                trade=command.trade and command.repeat == 1,
                budget_usd=command.budget_usd,
                command=given.ref,
                request_hash=request_hash,
                release=tradetape.__version__,
                repeats=Repeats(run_ids=run_ids, quorum=quorum) if command.repeat > 1 else None,
            )
            drafts.append(on_run(run_id, request, blobs=() if drafts else (graph, given)))
    return drafts


def _reseeded(choice: ModelChoice, repeat: int) -> ModelChoice:
    """Repeats with one seed would agree for no better reason than that."""
    return choice if choice.seed is None else replace(choice, seed=choice.seed + repeat)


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
