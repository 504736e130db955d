"""Answering a request for data: fetch what a source can give, and name what none can."""

from datetime import datetime

from tradetape.events import Draft, Recorded, derive_id
from tradetape.events.data import DataRequested, DataResolved, Need, Supply
from tradetape.events.market import Datum, identify
from tradetape.market import fixture
from tradetape.market.calendars import calendar_of
from tradetape.market.markets import markets
from tradetape.store import Log, market


async def supply(log: Log, recorded: Recorded) -> None:
    request = recorded.decode_as(DataRequested)
    fetched = {
        symbol: data
        for symbol in dict.fromkeys(need.symbol for need in request.needs)
        if (data := await _generate(log, symbol, recorded.recorded_at))
    }
    supplies = [await _state(log, need, fetched.get(need.symbol, [])) for need in request.needs]
    resolved = Draft(
        recorded.stream,
        DataResolved(supplies=tuple(supplies)),
        derive_id(recorded.event_id, "resolved"),
        correlation_id=recorded.correlation_id,
        causation_id=recorded.event_id,
    )
    await market.ingest(log, fixture.SOURCE, fetched, resolved, correlation_id=recorded.correlation_id)


async def _generate(log: Log, symbol: str, now: datetime) -> list[Datum]:
    if symbol not in fixture.NAMES:
        return []
    stored = await market.span(log, symbol, "bars")
    if stored and stored[1] >= calendar_of(markets()["DEMO"]).last_closed(now).closes_at:
        return []
    return await market.unseen(log, symbol, fixture.generate(symbol, now))


async def _state(log: Log, need: Need, fetched: list[Datum]) -> Supply:
    if any(identify(datum)[0] == need.kind for datum in fetched) or await market.span(log, need.symbol, need.kind):
        return Supply(symbol=need.symbol, kind=need.kind, state="ok")
    cause = f"No source has {need.kind} for {need.symbol}; add some with `tradetape data import`."
    return Supply(symbol=need.symbol, kind=need.kind, state="unavailable", cause=cause)
