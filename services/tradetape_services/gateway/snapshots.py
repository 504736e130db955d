"""Loading data for a run. The instant and the log position come from the run, never from the agent that asks."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from tradetape.events.data import Need
from tradetape.events.market import Datum
from tradetape.market.calendars import calendar_of
from tradetape.market.markets import market_of
from tradetape.store import Store, market
from tradetape.strategies.briefs import Snapshot
from tradetape.strategies.needs import YEAR_DAYS
from tradetape_services.gateway.pinned import Pinned


async def snapshot(store: Store, run: Pinned, needs: Iterable[Need]) -> Snapshot:
    (instrument,) = run.request.instruments
    home, as_of = market_of(instrument), run.start.as_of
    data: defaultdict[str, list[Datum]] = defaultdict(list)
    for need in needs:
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
