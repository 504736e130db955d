"""The prices that a study is played on: fetching what is missing, and reading them at one log position."""

import asyncio
import secrets
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

from tradetape.errors import BadInput, Unreachable
from tradetape.evaluation.inputs import Listing, MarketData
from tradetape.evaluation.plans import Member
from tradetape.events.data import DataRequested, Need, Supply
from tradetape.events.instrument import Instrument
from tradetape.events.market import Bar, Dividend, Kind, Split
from tradetape.market.calendars import calendar_of
from tradetape.market.markets import Market, market_of, resolve
from tradetape.store import Log, Store, fetching, market
from tradetape.store.consumer import catch_up

# Enough for the moving-average baseline to have a view on the first date.
LEAD = timedelta(days=60)
# Fetched past the last decision, for its period to play out.
TAIL = timedelta(days=45)
# Read past it, to tell bars that have ended from bars that pause.
LOOK_ON = timedelta(days=370)
# So that a request and its answer each fit in an event.
SYMBOLS_A_REQUEST = 50
INGEST_WAIT_S = 10.0
FETCH_WAIT_S = 90.0
# A vendor that answers so will answer so to every cell.
REFUSALS = ("payment_required", "refused")

_PRICES: tuple[Kind, ...] = ("bars", "actions")


def one_market(instruments: Sequence[Instrument]) -> Market:
    first = instruments[0]
    for each in instruments:
        if (each.market, each.currency) != (first.market, first.currency):
            message = f"{first.symbol} and {each.symbol} differ in market or currency; take each market on its own."
            raise BadInput("mixed_markets", message)
    return market_of(first)


async def fetch(store: Store, instruments: Sequence[Instrument], first: date, last: date) -> list[Supply]:
    """Have ingest get the prices of a study, and of its market's benchmark."""
    home = one_market(instruments)
    through = min(home.end_of(last + TAIL), datetime.now(UTC))
    days = max((through - home.start_of(first - LEAD)).days, 1)
    symbols = list(dict.fromkeys([*(each.symbol for each in instruments), home.benchmark]))
    request_ids = []
    for start in range(0, len(symbols), SYMBOLS_A_REQUEST):
        chunk = symbols[start : start + SYMBOLS_A_REQUEST]
        needs = tuple(Need(symbol=symbol, kind=kind, days=days) for symbol in chunk for kind in _PRICES)
        request_ids.append(secrets.token_hex(8))
        await fetching.ask(store, request_ids[-1], DataRequested(as_of=through, needs=needs))
    try:
        await catch_up(store, "ingest", INGEST_WAIT_S)
        async with asyncio.timeout(FETCH_WAIT_S):
            return [supply for each in request_ids for supply in await fetching.answer(store, each)]
    except Unreachable:
        raise Unreachable("ingest_unreachable", "Ingest does not answer; see `tradetape logs ingest`.") from None
    except TimeoutError:
        message = "The prices are still being fetched, which goes on; give the same command again in a while."
        raise Unreachable("fetch_pending", message) from None


async def read(
    log: Log, members: Sequence[Member], first: date, last: date, position: int, *, dividends: bool = True
) -> MarketData:
    """The same arguments always give the same market, whatever is ingested later."""
    home = one_market([each.instrument for each in members])
    since, through = home.start_of(first - LEAD), home.end_of(last + LOOK_ON)

    async def listing(member: Member) -> Listing:
        symbol = member.instrument.symbol
        bars = await market.known(log, symbol, "bars", through, since=since, position=position)
        actions = await market.known(log, symbol, "actions", through, position=position)
        return Listing(
            instrument=member.instrument,
            bars=[each for each in bars if isinstance(each, Bar)],
            actions=[each for each in actions if isinstance(each, Split) or (dividends and isinstance(each, Dividend))],
            spells=member.spells,
            final_price=member.final_price,
        )

    benchmark = await listing(Member(instrument=resolve(home.benchmark)))
    return MarketData(
        calendar=calendar_of(home).closed_between(since, through),
        listings=[await listing(each) for each in members],
        benchmark=benchmark if benchmark.bars else None,
        position=position,
    )
