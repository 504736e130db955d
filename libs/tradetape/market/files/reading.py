"""The state of reading an upload. An import stops at its first fault, and an audit collects them all."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from functools import cache, lru_cache
from pathlib import PurePosixPath
from types import TracebackType

from tradetape.errors import BadInput, TooLarge
from tradetape.events.data import FileOptions, Finding
from tradetape.events.instrument import Instrument
from tradetape.events.market import Bar, Statement
from tradetape.market.batch import Batch
from tradetape.market.markets import market_of, resolve
from tradetape.market.tables import Row, Table

SYMBOL = (
    "symbol",
    "ticker",
    "ts_code",
    "tickers",
    "symbols",
    "related_symbols",
    "related",
    "stock",
    "code",
    "代码",
    "股票代码",
)
MAX_NOTES = 20
REPORT_EVERY_ROWS = 5000
_SIGNS = {"USD": "$", "USDT": "$", "USDC": "$", "HKD": "$", "GBP": "£", "EUR": "€", "CNY": "¥", "JPY": "¥"}
_WHOLE, _HUNDREDTH = Decimal(1), Decimal("0.01")
_CURRENCY = re.compile(rf"\b(?:{'|'.join(_SIGNS)}|GBp|GBX)\b|[$£€¥]")

# How exports name their files. Only capitals pass for a bare ticker, or prices.csv would be one.
_FILE_NAMES = (
    (r"([a-z0-9-]+)[._](us|uk|hk)(?:_\w)?", "{0}.{1}"),  # Stooq
    (r"([A-Z]+)(?:_DLY)?_([A-Z0-9.]+), \w+(?: \(\d+\))?", "{0}:{1}"),  # TradingView
    (r"([A-Z0-9]+-?(?:USDT|USDC|USD))(?:[-_ ].*)?", "{0}"),  # Binance
    (r"((?:[A-Z]{1,5}|\d{1,6}(?=\.))(?:[.-][A-Z]{1,4})*)(?:[-_ .].*)?", "{0}"),
)


@dataclass
class Reading(Batch):
    options: FileOptions = field(default_factory=FileOptions)
    now: datetime = field(kw_only=True)
    lenient: bool = False
    source: str = "files"
    faults: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    report: Callable[[str], None] = lambda _: None
    _bars: dict[tuple[str, str, datetime], Bar] = field(default_factory=dict)
    _statements: dict[tuple[str, date, date, datetime], Statement] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Each would otherwise look at the user's markets file once for every row.
        self._resolve, self.market_of = cache(resolve), cache(market_of)
        self._names = lru_cache(maxsize=1)(self._names_in)

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < MAX_NOTES:
            self.notes.append(text)

    def checking(self, path: str, symbol: str | None = None, *, row: bool = False) -> "_Checking":
        """A doubt about dates or zones concerns a whole file, so it is not collected for each row."""
        return _Checking(self, path, symbol, row)

    def bar(self, symbol: str, bar: Bar) -> None:
        """Raises ValueError if the upload has already given other prices for it."""
        if bar.known_at > self.now:
            self.withhold("unfinished_bar", symbol, bar.opened_at)
        elif self._bars.setdefault((symbol, bar.interval, bar.opened_at), bar) != bar:
            raise ValueError(f"{symbol} already has another bar for {bar.date}")
        else:
            self.data[symbol].append(bar)

    def joined(self, symbol: str, known_at: datetime, start: date, end: date, values: dict[str, Decimal]) -> None:
        """Vendors export a filing's three statements apart. Raises ValueError if two rows disagree on a figure."""
        data, key = self.data[symbol], (symbol, start, end, known_at)
        before = self._statements[key].values if key in self._statements else {}
        if differing := [name for name in values if before.get(name, values[name]) != values[name]]:
            raise ValueError(f"another row has a different {differing[0]} for {start} to {end} and the same filing")
        self.statement(symbol, known_at, start, end, before | values)
        if isinstance(data[-1], Statement):
            self._statements[key] = data[-1]

    def instruments(self, path: str, row: Row, *, several: bool = False) -> list[Instrument]:
        """What a row is about: its own symbol, or else --symbol, or else what the file is named for."""
        if row.line % REPORT_EVERY_ROWS == 0:
            self.report(f"Reading {path}: {row.table.sheet.unit} {row.line:,} of {row.table.sheet.rows[-1][0]:,}")
        try:
            chosen = self._resolve(self.options.symbol) if self.options.symbol else None
        except BadInput as error:
            raise BadInput("no_symbol", error.message) from None
        if not (spellings := _spellings(row.text("symbol"), several)):
            return [chosen or self._named(path, row)]
        own = []
        for spelling in spellings:
            try:
                own.append(self._resolve(spelling))
            except BadInput as error:
                if not chosen and len(spellings) == 1:
                    raise row.fault(error.message.rstrip("."), error.code) from None
        if chosen and chosen.symbol in {each.symbol for each in own}:
            return [chosen]
        if chosen and not own and chosen.symbol not in self._names(row.table):
            self.note(f"Rows about {spellings[0][:40]!r} were taken for {chosen.symbol}, as --symbol says.")
            return [chosen]
        if chosen or not own:
            self.withhold("other_symbol", chosen.symbol if chosen else "", (path, row.line))
            return []
        return own

    def price_unit(self, instrument: Instrument, row: Row) -> Decimal:
        """What a price in the file is worth in the instrument's currency: a hundredth, if it is in pence."""
        home = self.market_of(instrument)
        minor = home.quoted_in if instrument.currency == home.currency else ()
        stated = self.options.currency or stated_currency(row, "close" if "close" in row.table else "dividend")
        if minor and not stated:
            remedy = f"if they are in {instrument.currency}, import them again with --currency {instrument.currency}"
            self.note(f"Prices were read as {minor[0]}, as the {home.name} quotes them; {remedy}.")
        if minor and (not stated or stated in minor or stated.upper() in minor):
            return _HUNDREDTH
        require_currency(instrument, row, stated)
        return _WHOLE

    def _named(self, path: str, row: Row) -> Instrument:
        if found := named_by(path):
            # "BP Historical Data" may as well be London's, and "US Steel" is no ticker at all.
            if found.market == "US" and f"{found.symbol} " in path:
                self.note(f"{path[-200:]} was taken for the US symbol {found.symbol}; --symbol names another.")
            return found
        if "symbol" in row.table:
            raise row.fault("its symbol is missing; fill it in, or remove the row")
        raise BadInput("no_symbol", f"Nothing in {path} says which symbol it is about; name it with --symbol.")

    def _names_in(self, table: Table) -> set[str]:
        names = set()
        for row in table:
            with suppress(BadInput):
                for spelling in _spellings(row.text("symbol"), several=True):
                    with suppress(BadInput):
                        names.add(self._resolve(spelling).symbol)
        return names


@dataclass(slots=True)
class _Checking:
    """A class, as it is entered for every row and a generator costs several times as much."""

    reading: Reading
    path: str
    symbol: str | None
    row: bool

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> bool:
        if not isinstance(error, BadInput) or isinstance(error, TooLarge) or not self.reading.lenient:
            return False
        if self.row and error.code in ("ambiguous", "no_zone", "bad_zone", "no_symbol", "bad_currency"):
            return False
        self.reading.faults.append(Finding(code=error.code, message=error.message, path=self.path, symbol=self.symbol))
        return True


def stated_currency(row: Row, column: str) -> str:
    """From the row's own column, or else from a code or sign in a figure or its heading."""
    if "currency" in row.table.places and (stated := row.text("currency")):
        return stated
    written = row.table.units.get(column, "") + str(row.raw(column))
    found = None if written.replace(".", "").isdigit() else _CURRENCY.search(written)
    return found[0] if found else ""


def require_currency(instrument: Instrument, row: Row, stated: str) -> None:
    # A sign stands for many currencies, so it cannot contradict one that is not listed.
    is_sign = stated in _SIGNS.values() and _SIGNS.get(instrument.currency, stated) == stated
    if stated and not is_sign and stated.upper().replace("RMB", "CNY") != instrument.currency:
        cause = f"it is in {stated[:10]} and {instrument.symbol} trades in {instrument.currency}"
        raise row.fault(f"{cause}; check the symbol, or convert the figures", "bad_currency")


@lru_cache(maxsize=4096)
def _spellings(cell: str, several: bool) -> tuple[str, ...]:
    """Spaces part tickers only, or "Apple Inc" would be the symbols APPLE and INC."""
    if not several:
        return (cell,) if cell else ()
    parts = re.findall(r"[^\s,;|\[\]'\"]+" if cell.isupper() else r"[^,;|\[\]'\"]+", cell)
    return tuple(filter(None, map(str.strip, parts)))


@lru_cache(maxsize=64)
def named_by(path: str) -> Instrument | None:
    file = PurePosixPath(path)
    for pattern, template in _FILE_NAMES:
        if found := re.fullmatch(pattern, file.stem):
            with suppress(BadInput):
                return resolve(template.format(*found.groups()))
    return None
