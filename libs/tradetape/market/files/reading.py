"""The state of reading an upload. An import stops at its first fault, and an audit collects them all."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cache, lru_cache
from pathlib import PurePosixPath

from tradetape.errors import BadInput, TooLarge
from tradetape.events.data import FileOptions, Finding
from tradetape.events.instrument import Instrument
from tradetape.events.market import Bar
from tradetape.market.batch import Batch
from tradetape.market.markets import market_of, resolve
from tradetape.market.tables import Row

SYMBOL = ("symbol", "ticker", "ts_code", "tickers", "symbols", "related_symbols", "related", "stock", "code", "代码")
MAX_NOTES = 20
REPORT_EVERY_ROWS = 5000

# How exports name their files. Only capitals pass for a bare ticker, or prices.csv would be one.
_FILE_NAMES = (
    (r"([a-z0-9-]+)[._](us|uk|hk)(?:_\w)?", "{0}.{1}"),  # Stooq
    (r"([A-Z]+)(?:_DLY)?_([A-Z0-9.]+), \w+", "{0}:{1}"),  # TradingView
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

    def __post_init__(self) -> None:
        # Each would otherwise look at the user's markets file once for every row.
        self._resolve, self.market_of = cache(resolve), cache(market_of)

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < MAX_NOTES:
            self.notes.append(text)

    @contextmanager
    def checking(self, path: str, symbol: str | None = None, *, row: bool = False) -> Iterator[None]:
        """A doubt about dates or zones concerns a whole file, so it is not collected for each row."""
        try:
            yield
        except BadInput as error:
            whole = error.code in ("ambiguous", "no_zone", "bad_zone", "no_symbol", "bad_currency")
            if not self.lenient or isinstance(error, TooLarge) or (row and whole):
                raise
            self.faults.append(Finding(code=error.code, message=error.message, path=path, symbol=symbol))

    def bar(self, symbol: str, bar: Bar) -> None:
        """Raises ValueError if the upload has already given other prices for it."""
        if bar.known_at > self.now:
            self.withhold("unfinished_bar", symbol, bar.opened_at)
        elif self._bars.setdefault((symbol, bar.interval, bar.opened_at), bar) != bar:
            raise ValueError(f"{symbol} already has another bar for {bar.date}")
        else:
            self.data[symbol].append(bar)

    def instruments(self, path: str, row: Row) -> list[Instrument]:
        """What a row is about: its own symbols, or else --symbol, or else what the file is named for."""
        if row.line % REPORT_EVERY_ROWS == 0:
            self.report(f"Reading {path}: {row.table.sheet.unit} {row.line:,} of {row.table.sheet.rows[-1][0]:,}")
        try:
            chosen = self._resolve(self.options.symbol) if self.options.symbol else None
        except BadInput as error:
            raise BadInput("no_symbol", error.message) from None
        if not (spellings := re.findall(r"[^\s,;|\[\]'\"]+", row.text("symbol"))):
            if found := chosen or named_by(path):
                return [found]
            if "symbol" in row.table:
                raise row.fault("its symbol is missing; fill it in, or remove the row")
            raise BadInput("no_symbol", f"Nothing in {path} says which symbol it is about; name it with --symbol.")
        own = []
        for spelling in spellings:
            try:
                own.append(self._resolve(spelling))
            except BadInput as error:
                if not chosen and len(spellings) == 1:
                    raise row.fault(error.message.rstrip("."), error.code) from None
        if chosen and (not own or chosen.symbol in {each.symbol for each in own}):
            return [chosen]
        if chosen or not own:
            self.withhold("other_symbol", chosen.symbol if chosen else "", (path, row.line))
            return []
        return own

    def price_unit(self, instrument: Instrument, row: Row) -> Decimal:
        """What a price in the file is worth in the instrument's currency: a hundredth, if it is in pence."""
        home = self.market_of(instrument)
        minor = home.quoted_in if instrument.currency == home.currency else ()
        stated = self.options.currency or row.text("currency")
        if minor and not stated:
            remedy = f"if they are in {instrument.currency}, import them again with --currency {instrument.currency}"
            self.note(f"Prices were read as {minor[0]}, as the {home.name} quotes them; {remedy}.")
        if stated in minor or stated.upper() in minor or (minor and not stated):
            return Decimal("0.01")
        if stated and stated.upper() != instrument.currency:
            cause = f"it is in {stated[:10]} and {instrument.symbol} trades in {instrument.currency}; check the symbol"
            raise row.fault(cause, "bad_currency")
        return Decimal(1)


@lru_cache(maxsize=64)
def named_by(path: str) -> Instrument | None:
    file = PurePosixPath(path)
    for pattern, template in _FILE_NAMES:
        if found := re.fullmatch(pattern, file.stem):
            with suppress(BadInput):
                return resolve(template.format(*found.groups()))
    return None
