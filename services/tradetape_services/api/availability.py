"""Whether there is a price to decide on, which is checked before a run exists."""

import asyncio
from datetime import datetime, timedelta

from tradetape.errors import BadInput, Unreachable
from tradetape.events.data import Need
from tradetape.events.instrument import Instrument
from tradetape.market.calendars import calendar_of
from tradetape.market.markets import market_of
from tradetape.store import Store, market
from tradetape.store.fetching import request_data
from tradetape_services.api.common import new_id

INGEST_WAIT_S = 10.0


async def require_price(store: Store, instrument: Instrument, as_of: datetime) -> None:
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
