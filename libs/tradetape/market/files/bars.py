"""Bars from a table, as Yahoo, Nasdaq, Investing.com, Stooq, TradingView, Binance, Tushare or a person saves it."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal

from msgspec.structs import replace

from tradetape.events.instrument import Instrument
from tradetape.events.market import DAILY, Bar, Interval
from tradetape.market import bars
from tradetape.market.calendars import Calendar, calendar_of
from tradetape.market.files.facts import read_action
from tradetape.market.files.reading import REPORT_EVERY_ROWS, SYMBOL, Reading
from tradetape.market.files.stamps import Stamped, place_stamps
from tradetape.market.markets import market_of
from tradetape.market.tables import Columns, Row, Sheet, Table, find_table

COLUMNS: Columns = {
    "date": (
        *("datetime", "trade_time", "date", "trade_date", "open_time", "timestamp", "opened_at", "day", "time"),
        *("gmt time", "time utc", "datetime utc", "t", "日期", "时间"),
    ),
    "clock": ("time",),
    "end": ("close_time",),
    "open": ("open", "open price", "o", "开盘", "开盘价"),
    "high": ("high", "high price", "h", "最高", "最高价"),
    "low": ("low", "low price", "l", "最低", "最低价"),
    "close": (
        *("close", "close/last", "close price", "closing price", "close close price adjusted for splits"),
        *("last", "price", "c", "收盘", "收盘价"),
    ),
    "volume": ("volume", "vol", "v", "成交量"),
    "symbol": SYMBOL,
    "currency": ("currency",),
    "dividend": ("dividends",),
    "split": ("stock splits",),
}
REQUIRED = ("date", "open", "high", "low", "close")
# Adjusting prices in floats leaves a close above its high in the last digits.
FLOAT_NOISE = Decimal("1.000000001")

_FIGURES = (*REQUIRED[1:], "volume")
_ACTION = re.compile(r"([\d.,]+) Dividend|([\d.]+[:/][\d.]+) Stock Splits?")


def find(sheet: Sheet, reading: Reading) -> Table | None:
    table = find_table(_with_actions(_with_header(sheet)), COLUMNS, REQUIRED, reading.options)
    if table and table.has_heading("close/last"):
        # Nasdaq writes the month first.
        table.options = replace(table.options, dates=table.options.dates or "month-first")
    return table


def read(reading: Reading, path: str, table: Table) -> None:
    by_instrument: defaultdict[Instrument, list[Stamped]] = defaultdict(list)
    if table.has_heading("stock splits") and not any(each.startswith("adjclose") for each in table.headings):
        reading.note("yfinance adjusts prices for later dividends unless auto_adjust=False, and that cannot be undone.")
    for row in table:
        with reading.checking(path, row=True):
            stamp = row.moment("date", "clock") or row.required("date", row.moment)
            for instrument in reading.instruments(path, row):
                by_instrument[instrument].append((row, stamp))
    for instrument, rows in by_instrument.items():
        with reading.checking(path, instrument.symbol):
            _read_symbol(reading, path, instrument, rows)


def _with_header(sheet: Sheet) -> Sheet:
    """Binance writes no header, and yfinance spreads one over three rows, with columns for each symbol."""
    firsts = [str(values[0]) for _, values in sheet.rows[:3]]
    if firsts and firsts[0].isdigit() and len(firsts[0]) in (13, 16) and len(sheet.rows[0][1]) == 12:
        header = ["open_time", "open", "high", "low", "close", "volume", "close_time", *[""] * 5]
        return dataclasses.replace(sheet, rows=[(0, header), *sheet.rows])
    if sorted(firsts[:2]) == ["Price", "Ticker"] and firsts[2:] in (["Date"], ["Datetime"]):
        fields, tickers = (sheet.rows[firsts.index(name)][1][1:] for name in ("Price", "Ticker"))
        names, symbols = list(dict.fromkeys(fields)), list(dict.fromkeys(tickers))
        rows = [(0, ["date", *names, "symbol"])]
        for number, (stamp, *values) in sheet.rows[3:]:
            cells = dict(zip(zip(tickers, fields, strict=False), values, strict=False))
            rows += [(number, [stamp, *(cells.get((each, name)) for name in names), each]) for each in symbols]
        return dataclasses.replace(sheet, rows=rows)
    return sheet


def _with_actions(sheet: Sheet) -> Sheet:
    """Yahoo's page gives a dividend or a split a row of its own. It moves into columns of that day's bar."""
    found = {
        line: (values[0], action)
        for line, values in sheet.rows
        if len(values) > 1 and not any(values[2:]) and (action := _ACTION.fullmatch(str(values[1])))
    }
    if not found or not (table := find_table(sheet, COLUMNS, REQUIRED)):
        return sheet
    extra: defaultdict[str, list[str | None]] = defaultdict(lambda: [None, None])
    for day, action in found.values():
        extra[str(day)][bool(action[2])] = action[1] or action[2]
    width = len(table.header)
    rows = [
        (row.line, [*row.values, *[None] * (width - len(row.values)), *extra[str(row.values[0])]])
        for row in table
        if row.line not in found
    ]
    return dataclasses.replace(sheet, rows=[(0, [*table.header, "dividends", "stock splits"]), *rows])


def _read_symbol(reading: Reading, path: str, instrument: Instrument, rows: Sequence[Stamped]) -> None:
    home, table, symbol = market_of(instrument), rows[0][0].table, instrument.symbol
    calendar = calendar_of(home)
    interval, starts = place_stamps(path, home, rows, reading.options)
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
    *found, volume = row.numbers(_FIGURES)
    given = [value for value in found if value is not None]
    if not given:
        return None
    if len(given) < len(found):
        given = [row.required(name, row.number) for name in REQUIRED[1:]]
    if volume is None:
        rows = row.table.sheet.rows
        if row.line == rows[-1][0] and len(row.values) <= row.table.places.get("volume", 0) < len(rows[-2][1]):
            raise row.fault("it stops short, as if the file were cut off; download it again, or remove the row")
        reading.note("Some bars have no volume, which is stored as 0.")
    if unit != 1 or lot != 1:
        given, volume = [bars.plain(value * unit) for value in given], volume and bars.plain(volume * lot)
    first, high, low, last = given
    if high < (top := max(first, last)) <= high * FLOAT_NOISE:
        high = top
    if (bottom := min(first, last)) < low <= bottom * FLOAT_NOISE:
        low = bottom
    return bars.Prices(first, high, low, last, volume or Decimal(0))
