"""Loading data for a run. The instant and the log position come from the run, never from the agent that asks."""

from collections.abc import Iterable

from tradetape.events.data import Need
from tradetape.market.snapshots import snapshot_of
from tradetape.store import Store, market
from tradetape.strategies.briefs import Snapshot
from tradetape_services.gateway.pinned import Pinned


async def snapshot(store: Store, run: Pinned, needs: Iterable[Need]) -> Snapshot:
    (instrument,) = run.request.instruments
    data = await market.needed(store, needs, run.start.as_of, position=run.start.data_position)
    return snapshot_of(instrument, run.start.as_of, data, run.start.supplies)
