"""From a command to requested runs. All that can be wrong with it is found here, before any model call."""

import asyncio
from datetime import UTC, date, datetime, timedelta

import tradetape
from tradetape.errors import BadInput, Conflict, Unreachable
from tradetape.events import Blob, Draft
from tradetape.events.data import Need
from tradetape.events.envelope import fingerprint
from tradetape.events.runs import ModelChoice, RunRequested, on_run, run_stream
from tradetape.events.values import Instrument
from tradetape.market.calendars import calendar_of
from tradetape.market.markets import market_of, parse_day, resolve
from tradetape.runtime import Service
from tradetape.store import DuplicateEvent, Store, market
from tradetape.store.fetching import request_data
from tradetape.strategies import loading
from tradetape.wire import RunCommand
from tradetape_services.api.common import new_id

GATEWAY_WAIT_S = 5.0
INGEST_WAIT_S = 10.0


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
        await _require_price(service.store, instrument, instants[run_id] or now)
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


async def _require_price(store: Store, instrument: Instrument, as_of: datetime) -> None:
    """The last session to close must have its bar. An older price would pass for the current one."""
    symbol, home = instrument.symbol, market_of(instrument)
    session = calendar_of(home).last_closed(as_of)
    if await market.bars(store, symbol, as_of, session.opens_at):
        return
    try:
        async with asyncio.timeout(INGEST_WAIT_S):
            days = (as_of - session.opens_at + timedelta(days=1)).days
            await request_data(store, new_id(None), as_of, (Need(symbol=symbol, kind="bars", days=days),))
    except TimeoutError:
        raise Unreachable("ingest_unreachable", "Ingest does not answer; see `tradetape logs ingest`.") from None
    if await market.bars(store, symbol, as_of, session.opens_at):
        return
    if (stored := await market.span(store, symbol, "bars")) is None:
        remedy = "check the spelling against `tradetape data list`, or add bars with `tradetape data import`"
        raise BadInput("unknown_symbol", f"There are no prices for {symbol}; {remedy}.")
    first, last = (home.day_of(instant) for instant in stored)
    remedy = f"choose another --date from {first} to {last}, or add bars with `tradetape data import`"
    raise BadInput("no_data", f"{symbol} has no bar for the session of {session.day}; {remedy}.")
