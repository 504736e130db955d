"""Serving briefs. The instant and the log position come from the run, never from the agent that asks."""

from collections import defaultdict
from datetime import timedelta

from tradetape.events import Blob
from tradetape.events.market import Datum
from tradetape.events.runs import DataRead, on_run
from tradetape.market.calendars import calendar_of
from tradetape.market.markets import market_of
from tradetape.store import DuplicateEvent, Store, market
from tradetape.strategies.briefs import Snapshot, render
from tradetape.strategies.graph import BriefBlock
from tradetape.strategies.interpreter import Brief
from tradetape.strategies.needs import YEAR_DAYS, needs_of
from tradetape.wire import BriefRequest
from tradetape_services.gateway.pinned import Pinned


async def read(store: Store, run: Pinned, request: BriefRequest) -> Brief:
    brief = render(request.query, await _snapshot(store, run, request.query))
    blob = Blob.of(brief)
    draft = on_run(
        run.run_id, DataRead(block=request.block, state=brief.state, brief=blob.ref), request.block, blobs=(blob,)
    )
    try:
        await store.append(draft)
    except DuplicateEvent:
        # A resumed run gets what it was first given, even if an upgrade would now word it differently.
        if first := await store.find(draft.event_id, DataRead):
            return await store.load(first.brief, Brief)
        raise
    return brief


async def _snapshot(store: Store, run: Pinned, query: BriefBlock) -> Snapshot:
    (instrument,) = run.request.instruments
    home, as_of = market_of(instrument), run.start.as_of
    data: defaultdict[str, list[Datum]] = defaultdict(list)
    for need in needs_of(query, instrument.symbol, home.benchmark):
        since = as_of - timedelta(days=need.days)
        data[need.symbol] += await market.known(
            store, need.symbol, need.kind, as_of, since=since, position=run.start.data_position
        )
    sessions = calendar_of(home).closed_between(as_of - timedelta(days=YEAR_DAYS), as_of)
    return Snapshot(
        instrument=instrument,
        market_name=home.name,
        zone=home.tz,
        benchmark=home.benchmark,
        as_of=as_of,
        sessions=[hours.day for hours in sessions],
        data=data,
        supplies=run.start.supplies,
    )
