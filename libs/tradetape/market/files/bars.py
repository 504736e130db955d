"""Bars from a table, as Yahoo, Nasdaq, Investing.com, Stooq, TradingView, Binance, Tushare or a person saves it."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import pairwise

from msgspec.structs import replace

from tradetape.errors import BadInput
from tradetape.events.instrument import Instrument
from tradetape.events.market import DAILY, INTERVALS, Bar, Interval
from tradetape.market import bars
from tradetape.market.calendars import Calendar, calendar_of
from tradetape.market.files.facts import read_action
from tradetape.market.files.reading import REPORT_EVERY_ROWS, SYMBOL, Reading
from tradetape.market.markets import Market, market_of
from tradetape.market.tables import Columns, Row, Sheet, Table, find_table

COLUMNS: Columns = {
    "date": (
        *("datetime", "trade_time", "date", "trade_date", "open_time", "timestamp", "opened_at", "day", "time"),
        *("gmt time", "time utc", "datetime utc", "日期", "时间"),
    ),
    "clock": ("time",),
    "open": ("open", "open price", "o", "开盘", "开盘价"),
    "high": ("high", "high price", "h", "最高", "最高价"),
    "low": ("low", "low price", "l", "最低", "最低价"),
    "close": ("close", "close/last", "close price", "closing price", "last", "price", "c", "收盘", "收盘价"),
    "volume": ("volume", "vol", "v", "成交量"),
    "symbol": SYMBOL,
    "currency": ("currency",),
    "dividend": ("dividends",),
    "split": ("stock splits",),
}
REQUIRED = ("date", "open", "high", "low", "close")
# From so many rows on, a file in which no two are a day or two apart is taken for weekly or monthly bars.
ENOUGH_TO_TELL = 8

Stamped = tuple[Row, date | datetime]


def find(sheet: Sheet, reading: Reading) -> Table | None:
    table = find_table(_with_header(sheet), COLUMNS, REQUIRED, reading.options)
    if table and table.has_heading("close/last"):
        # Nasdaq writes the month first.
        table.options = replace(table.options, dates=table.options.dates or "month-first")
    return table


def read(reading: Reading, path: str, table: Table) -> None:
    by_instrument: defaultdict[Instrument, list[Stamped]] = defaultdict(list)
    for row in table:
        with reading.checking(path, row=True):
            stamp = row.required("date", partial(row.moment, clock="clock"))
            for instrument in reading.instruments(path, row):
                by_instrument[instrument].append((row, stamp))
    for instrument, rows in by_instrument.items():
        with reading.checking(path, instrument.symbol):
            _read_symbol(reading, path, instrument, rows)


def _with_header(sheet: Sheet) -> Sheet:
    """Binance writes no header, and yfinance spreads one over three rows."""
    firsts = [str(values[0]) for _, values in sheet.rows[:3]]
    if firsts and firsts[0].isdigit() and len(firsts[0]) in (13, 16) and len(sheet.rows[0][1]) == 12:
        header = ["open_time", "open", "high", "low", "close", "volume", *[""] * 6]
        return dataclasses.replace(sheet, rows=[(0, header), *sheet.rows])
    if firsts[:2] == ["Price", "Ticker"] and firsts[2:] in (["Date"], ["Datetime"]):
        (line, header), (_, tickers) = sheet.rows[:2]
        rows = [(number, [*values, tickers[-1]]) for number, values in sheet.rows[3:]]
        return dataclasses.replace(sheet, rows=[(line, ["date", *header[1:], "symbol"]), *rows])
    return sheet


def _read_symbol(reading: Reading, path: str, instrument: Instrument, rows: Sequence[Stamped]) -> None:
    home, table, symbol = market_of(instrument), rows[0][0].table, instrument.symbol
    calendar = calendar_of(home)
    interval = reading.options.interval or _interval(path, [stamp for _, stamp in rows])
    if interval == DAILY:
        starts: Sequence[date] = [_session_day(home, calendar, row, stamp) for row, stamp in rows]
        _require_weekdays(path, calendar, starts)
    else:
        # Tushare stamps a minute bar with its end.
        stamped = reading.options.stamped or ("close" if table.has_heading("trade_time") else "open")
        back = INTERVALS[interval] * (stamped == "close")
        starts = opens = [row.instant("date", stamp) - back for row, stamp in rows]
        if not reading.options.stamped:
            _require_session_hours(path, calendar, opens, interval)
    # Chinese vendors count a day's volume in lots.
    in_lots = instrument.market == "CN" and interval == DAILY and table.has_heading("ts_code", "成交量")
    for number, ((row, _), start) in enumerate(zip(rows, starts, strict=True), start=1):
        if number % REPORT_EVERY_ROWS == 0:
            reading.report(f"Checking bar {number:,} of {len(rows):,} of {symbol}")
        with reading.checking(path, symbol, row=True):
            unit = reading.price_unit(instrument, row)
            if not (prices := _prices(reading, row, unit, 100 if in_lots else 1)):
                reading.withhold("empty_bar", symbol, start)
                continue
            try:
                if bar := _place(reading, symbol, calendar, start, interval, prices):
                    reading.bar(symbol, bar)
                    read_action(reading, instrument, row, bar.date)
            except ValueError as error:
                raise row.fault(f"{error}; mend or remove the row", "impossible_bar") from None


def _place(
    reading: Reading, symbol: str, calendar: Calendar, start: date, interval: Interval, prices: bars.Prices
) -> Bar | None:
    if isinstance(start, datetime):
        bar, day, reason = bars.intraday(calendar, start, interval, prices), start.date(), "outside_session"
    else:
        bar, day, reason = bars.daily(calendar, start, prices), start, "closed_market"
    if not bar:
        reading.withhold(reason if calendar.covers(day) else "outside_calendar", symbol, start)
    return bar


def _prices(reading: Reading, row: Row, unit: Decimal, lot: int) -> bars.Prices | None:
    names = REQUIRED[1:]
    found = [row.number(name) for name in names]
    if found == [None] * 4:
        return None
    given = [
        row.required(name, row.number) if value is None else value for name, value in zip(names, found, strict=True)
    ]
    if (volume := row.number("volume")) is None:
        reading.note("Some bars have no volume, which is stored as 0.")
    if unit != 1 or lot != 1:
        given, volume = [bars.plain(value * unit) for value in given], volume and bars.plain(volume * lot)
    return bars.Prices._make([*given, volume or Decimal(0)])


def _interval(path: str, stamps: Sequence[date | datetime]) -> Interval:
    times = sorted({_comparable(stamp) for stamp in stamps})
    step = min((later - earlier for earlier, later in pairwise(times)), default=INTERVALS[DAILY])
    if step > timedelta(days=3, hours=12) and len(times) >= ENOUGH_TO_TELL:
        cause = f"{path} seems to hold weekly or monthly bars; export daily ones, or insist with --interval 1d."
        raise BadInput("bad_interval", cause)
    if step >= timedelta(hours=18):
        return DAILY
    for interval, length in INTERVALS.items():
        if step == length:
            return interval
    raise BadInput(
        "bad_interval", f"The bars of {path} are {step} apart; name one of {', '.join(INTERVALS)} with --interval."
    )


def _comparable(stamp: date | datetime) -> datetime:
    if not isinstance(stamp, datetime):
        return datetime.combine(stamp, time.min)
    return stamp.replace(tzinfo=None) - (stamp.utcoffset() or timedelta())


def _session_day(home: Market, calendar: Calendar, row: Row, stamp: date | datetime) -> date:
    """Exports stamp a daily bar with a midnight in some zone, or with a time in its session."""
    if not isinstance(stamp, datetime):
        return stamp
    if stamp.tzinfo is None and row.table.zone is None:
        return stamp.date()
    instant = row.instant("date", stamp)
    hours = calendar.at(instant)
    if hours and hours.closes_at - hours.opens_at > timedelta(hours=23):
        if timedelta() < instant - hours.opens_at < timedelta(hours=23, minutes=59):
            cause = f"its day begins at {stamp:%H:%M%z}, not with the market's; export days in {home.zone}"
            raise row.fault(cause, "shifted_time_zone")
        return hours.day
    return stamp.date() if stamp.time() == time.min else home.day_of(instant)


def _require_weekdays(path: str, calendar: Calendar, days: Sequence[date]) -> None:
    """A zone conversion can move every date by a day, which shows as bars on one day of the weekend."""

    def misses(shift: int) -> int:
        return sum(calendar.covers(day) and not calendar.on(day + timedelta(days=shift)) for day in days)

    if (wrong := misses(0)) > max(1, len(days) / 10):
        for shift, way in ((1, "early"), (-1, "late")):
            if misses(shift) <= wrong / 5:
                cause = f"{wrong} bars of {path} fall on closed days, as if every date were one day {way}"
                raise BadInput("shifted_time_zone", f"{cause}; export it again in the market's time zone.")


def _require_session_hours(path: str, calendar: Calendar, opens: Sequence[datetime], interval: Interval) -> None:
    """Extended hours overhang a session on both sides. Bars that would fit it if they were moved are shifted."""
    sample = sorted(opens)[:2000]

    def misses(shift: timedelta) -> int:
        return sum(calendar.at(each + shift) is None for each in sample)

    if not misses(timedelta()):
        return
    if not misses(-INTERVALS[interval]):
        cause = f"The bars of {path} seem to be stamped with their close"
        raise BadInput("shifted_time_zone", f"{cause}; say so with --stamped close, or check --zone.")
    shifts = sorted((timedelta(minutes=minutes) for minutes in range(-14 * 60, 14 * 60 + 1, 60)), key=abs)
    if misses(timedelta()) > len(sample) / 10 and (fit := next((each for each in shifts if not misses(each)), None)):
        cause = f"The bars of {path} fit their sessions only if moved by {fit / timedelta(hours=1):+g} hours"
        raise BadInput("shifted_time_zone", f"{cause}; check --zone, or insist with --stamped open.")
