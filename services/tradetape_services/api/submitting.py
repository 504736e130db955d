"""From a command to requested runs. All that can be wrong with it is found here, before any model call."""

from datetime import UTC, date, datetime

import tradetape
from tradetape.errors import BadInput, Conflict
from tradetape.events import Blob, Draft
from tradetape.events.envelope import fingerprint
from tradetape.events.instrument import Instrument
from tradetape.events.runs import ModelChoice, RunRequested, on_run, run_stream
from tradetape.market.markets import market_of, parse_day, resolve
from tradetape.runtime import Service
from tradetape.store import DuplicateEvent, Store
from tradetape.strategies import loading
from tradetape.wire.runs import RunCommand
from tradetape_services.api.availability import require_price
from tradetape_services.api.common import new_id

GATEWAY_WAIT_S = 5.0


async def submit(service: Service, command: RunCommand, idempotency_key: str | None) -> list[str]:
    """Request all of the command's runs or none, and return their ids."""
    instruments = list(dict.fromkeys(resolve(symbol) for symbol in command.symbols))
    run_ids = [new_id(idempotency_key, "run", number) for number in range(len(instruments))]
    if not await _repeated(service.store, run_ids[0], command):
        drafts = await _plan(service, command, dict(zip(run_ids, instruments, strict=True)))
        try:
            await service.store.append(*drafts)
        except DuplicateEvent:
            await _repeated(service.store, run_ids[0], command)
    return run_ids


async def _repeated(store: Store, run_id: str, command: RunCommand) -> bool:
    history = await store.stream(run_stream(run_id))
    if history and history[0].decode_as(RunRequested).command_hash != fingerprint(command):
        raise Conflict("key_reused", "This Idempotency-Key was used for another command; send a new key.")
    return bool(history)


async def _plan(service: Service, command: RunCommand, runs: dict[str, Instrument]) -> list[Draft]:
    now = datetime.now(UTC)
    day = parse_day(command.date) if command.date is not None else None
    instants = {run_id: _instant(instrument, day, now) for run_id, instrument in runs.items()}
    text = loading.preset_text(command.strategy) if command.strategy_toml is None else command.strategy_toml
    strategy = loading.configure(loading.parse(text), command.analysts, command.rounds)
    wanted = [command.model, command.deep_model or command.model]
    quick, deep = await service.bus.ask("gateway", "choose", wanted, list[str], GATEWAY_WAIT_S)

    graph, drafts = Blob.of(strategy), []
    for run_id, instrument in runs.items():
        await require_price(service.store, instrument, instants[run_id] or now)
        request = RunRequested(
            run_id=run_id,
            instruments=(instrument,),
            date=day or market_of(instrument).day_of(now),
            as_of=instants[run_id],
            strategy=strategy.name,
            graph=graph.ref,
            agents=strategy.agents(),
            models={"quick": ModelChoice(model=quick), "deep": ModelChoice(model=deep)},
            trade=command.trade,
            command_hash=fingerprint(command),
            release=tradetape.__version__,
        )
        drafts.append(on_run(run_id, request, blobs=(graph,)))
    return drafts


def _instant(instrument: Instrument, day: date | None, now: datetime) -> datetime | None:
    """The end of the day in the instrument's market, or None where that is still to come and means now."""
    home = market_of(instrument)
    today = home.day_of(now)
    if day and day > today:
        raise BadInput("future_date", f"{day} is in the future in {home.zone}; use {today} or an earlier date.")
    return home.end_of(day) if day and day < today else None
