"""What is done to any data before it is stored, whether it came from a file or from a source."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from msgspec.structs import replace

from tradetape.events.market import DAILY, INTERVALS, Bar, Datum, Dividend, Profile, Split
from tradetape.market import bars
from tradetape.market.calendars import calendar_of
from tradetape.market.markets import market_of, resolve
from tradetape.store import Log, market


@dataclass(frozen=True)
class Prepared:
    fresh: list[Datum]
    unchanged: int
    # How many bars had been adjusted for a split, and are now as traded.
    restated: int


async def prepare(log: Log, symbol: str, offered: Sequence[Datum], *, revise: bool) -> Prepared:
    """The part that is new, with prices as traded and coarser bars built. `revise` lets it supersede the stored."""
    data = list(offered)
    if not revise:
        data = [each for each in data if not await _is_current_name(log, symbol, each)]
        data = await market.unseen(log, symbol, data, revise=False)
    data, restated = await _as_traded(log, symbol, data)
    keyed = await asyncio.to_thread(market.distinct, data)
    fresh = await market.unstored(log, symbol, keyed)
    built = await market.unseen(log, symbol, await _coarser(log, symbol, fresh))
    # Where both are for one span, a source's own bar stands.
    built = [bar for identity, bar in market.distinct(built).items() if identity not in keyed]
    return Prepared([*built, *fresh], len(keyed) - len(fresh), restated if fresh else 0)


async def _is_current_name(log: Log, symbol: str, datum: Datum) -> bool:
    """A source that knows only today's name would otherwise add it again with each fetch."""
    if not isinstance(datum, Profile):
        return False
    before = await market.known(log, symbol, "profile", datum.known_at - timedelta(microseconds=1))
    return any(isinstance(each, Profile) and each.name == datum.name for each in before)


async def _as_traded(log: Log, symbol: str, data: list[Datum]) -> tuple[list[Datum], int]:
    """Bars and splits may come in either order, so each is checked against the stored other."""
    if not any(isinstance(each, Split) or _is_daily(each) for each in data):
        return data, 0
    actions = [*await market.known(log, symbol, "actions", market.END), *data]
    if not (splits := list({each.ex_date: each for each in actions if isinstance(each, Split)}.values())):
        return data, 0
    every = [*await market.bars(log, symbol, market.END, market.BEGINNING), *data]
    by_day = {bar.date: bar for bar in every if isinstance(bar, Bar) and _is_daily(bar)}
    given = [by_day[day] for day in sorted(by_day)]
    changed = {bar.date: bar for bar, was in zip(bars.as_traded(given, splits), given, strict=True) if bar != was}
    # A dividend in the same file as an adjusted bar was adjusted with it.
    beside: set[date] = {each.date for each in data if isinstance(each, Bar)} & changed.keys()
    kept = [
        replace(each, amount=bars.rounded(each.amount * round(changed[day].close / by_day[day].close, 4)))
        if isinstance(each, Dividend) and (day := each.ex_date) in beside
        else each
        for each in data
    ]
    return list(market.distinct([*kept, *changed.values()]).values()), len(changed)


async def _coarser(log: Log, symbol: str, fresh: Sequence[Datum]) -> list[Bar]:
    built: list[Bar] = []
    intervals = list(INTERVALS)
    for index, interval in enumerate(intervals[:-1]):
        if not (new := [bar for bar in fresh if isinstance(bar, Bar) and bar.interval == interval]):
            continue
        # Earlier bars of the same session may be stored already.
        times = [bar.known_at for bar in new]
        stored = await market.bars(log, symbol, max(times) + INTERVALS[DAILY], min(times) - INTERVALS[DAILY], interval)
        finer = sorted({bar.opened_at: bar for bar in (*stored, *new)}.values(), key=lambda bar: bar.opened_at)
        calendar = calendar_of(market_of(resolve(symbol)))
        for target in intervals[index + 1 :]:
            made = await asyncio.to_thread(list, bars.coarser(calendar, finer, target))
            built += made
            # Each step then has far fewer parts. But a source's hourly bars may span lunch, and fit only the day.
            if INTERVALS[interval] < INTERVALS["1h"]:
                finer = made
    return built


def _is_daily(datum: Datum) -> bool:
    return isinstance(datum, Bar) and datum.interval == DAILY
