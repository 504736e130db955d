"""Serving briefs, and recording each exactly as it was handed over."""

from tradetape.events import Blob
from tradetape.events.runs import DataRead, on_run
from tradetape.market.markets import market_of
from tradetape.store import DuplicateEvent, Store
from tradetape.strategies.briefs import render
from tradetape.strategies.needs import needs_of
from tradetape.strategies.queries import Brief
from tradetape.wire.gateway import BriefRequest
from tradetape_services.gateway.pinned import Pinned
from tradetape_services.gateway.snapshots import snapshot


async def read(store: Store, run: Pinned, request: BriefRequest) -> Brief:
    (instrument,) = run.request.instruments
    needs = needs_of(request.query, instrument.symbol, market_of(instrument).benchmark)
    brief = render(request.query, await snapshot(store, run, needs))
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
