"""Reading StockBench's `storage` folder: bars, news, statements and corporate actions.

Its traps are handled here: Finnhub's `published_utc` is really UTC+8, a file's date is not its articles',
many quarters have no filing date, and the indicator files repeat one later snapshot under every date.
"""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import msgspec
import polars as pl

from tradetape.errors import BadInput
from tradetape.events.data import Withheld
from tradetape.events.market import Article, Bar, Datum, Dividend, Profile, Split, Statement
from tradetape.market.calendars import calendar_of
from tradetape.market.markets import markets, resolve

SOURCE = "stockbench"

_BARS = re.compile(r"(?:^|/)parquet/([^/]+)/day/\d[^/]*\.parquet$")
_NEWS = re.compile(r"(?:^|/)news_by_day/([^/]+)/\d[^/]*\.json$")
_STATEMENTS = re.compile(r"(?:^|/)financials/(\w[^/]*)\.(?:quarterly|annual|all)\.json$")
_DIVIDENDS = re.compile(r"(?:^|/)corporate_actions/(\w[^/]*)\.dividends\.json$")
_SPLITS = re.compile(r"(?:^|/)corporate_actions/(\w[^/]*)\.splits\.json$")
_INDICATORS = re.compile(r"(?:^|/)stock_indicators/\w[^/]*\.json$")

_FIELDS = {
    "revenue": ("income_statement", "revenues"),
    "gross_profit": ("income_statement", "gross_profit"),
    "operating_income": ("income_statement", "operating_income_loss"),
    "net_income": ("income_statement", "net_income_loss_attributable_to_parent"),
    "eps": ("income_statement", "diluted_earnings_per_share"),
    "shares": ("income_statement", "diluted_average_shares"),
    "operating_cash_flow": ("cash_flow_statement", "net_cash_flow_from_operating_activities"),
    "assets": ("balance_sheet", "assets"),
    "liabilities": ("balance_sheet", "liabilities"),
    "equity": ("balance_sheet", "equity_attributable_to_parent"),
    "current_assets": ("balance_sheet", "current_assets"),
    "current_liabilities": ("balance_sheet", "current_liabilities"),
    "long_term_debt": ("balance_sheet", "long_term_debt"),
}
_REASONS = {
    "undated_statement": "statements have no filing date, so nobody can say when they were known",
    "undated_article": "articles have no time that can be trusted",
    "implausible_shares": "share counts disagree with their own statement's income and EPS",
    "undated_snapshot": "indicator files hold later values under earlier dates; valuation is computed instead",
}


@dataclass
class Parsed:
    data: defaultdict[str, list[Datum]] = field(default_factory=lambda: defaultdict(list))
    # Sets, because the same statement appears in several files.
    _withheld: set[tuple[str, object]] = field(default_factory=set)

    def withhold(self, code: str, what: object) -> None:
        self._withheld.add((code, what))

    @property
    def withheld(self) -> tuple[Withheld, ...]:
        counts = Counter(code for code, _ in self._withheld)
        return tuple(Withheld(code=c, count=counts[c], message=why) for c, why in _REASONS.items() if counts[c])


class _News(msgspec.Struct):
    id: int | str
    title: str
    description: str | None = None
    # Finnhub's shape.
    datetime: int | None = None
    source: str | None = None
    url: str | None = None
    # Polygon's shape.
    published_utc: str | None = None
    publisher: dict[str, Any] = {}
    article_url: str | None = None


class _NewsFile(msgspec.Struct):
    items: list[_News]


class _Item(msgspec.Struct):
    value: Decimal | None = None


class _Filing(msgspec.Struct):
    start_date: date
    end_date: date
    timeframe: str
    financials: dict[str, dict[str, _Item]]
    company_name: str | None = None
    filing_date: date | None = None
    acceptance_datetime: datetime | None = None


class _Dividend(msgspec.Struct):
    cash_amount: Decimal
    ex_dividend_date: date
    declaration_date: date | None = None
    dividend_type: str = "CD"


class _Split(msgspec.Struct):
    execution_date: date
    split_from: Decimal
    split_to: Decimal


def read(files: Mapping[str, bytes]) -> Parsed:
    """All of it, or a message that names the first bad file."""
    parsed = Parsed()
    for path, content in sorted(files.items()):
        try:
            _read_file(parsed, path, content, files.get(f"{path}.sha256"))
        except (ValueError, ArithmeticError, msgspec.DecodeError, pl.exceptions.PolarsError, BadInput) as error:
            cause = str(error).partition("\n")[0][:200].rstrip(".")
            message = f"{path!r} cannot be read: {cause}. Nothing was imported; mend or remove that file."
            raise BadInput("bad_file", message) from None
    if not any(parsed.data.values()):
        message = "No StockBench data is in there; give its archive, or the folder that holds parquet/ and cache/."
        raise BadInput("no_data_found", message)
    return parsed


def _read_file(parsed: Parsed, path: str, content: bytes, checksum: bytes | None) -> None:
    if found := _BARS.search(path):
        items: Iterator[Datum] = _bars(content, checksum)
    elif found := _NEWS.search(path):
        items = _articles(content, parsed)
    elif found := _STATEMENTS.search(path):
        items = _statements(content, found[1], parsed)
    elif found := _DIVIDENDS.search(path):
        items = _dividends(content)
    elif found := _SPLITS.search(path):
        items = _splits(content)
    else:
        if _INDICATORS.search(path):
            parsed.withhold("undated_snapshot", path)
        return
    instrument = resolve(found[1])
    if instrument.market != "US":
        raise ValueError(f"{instrument.symbol} is not a US symbol")
    parsed.data[instrument.symbol] += items


def _bars(content: bytes, checksum: bytes | None) -> Iterator[Bar]:
    frame = pl.read_parquet(content, parallel="none")
    # StockBench's checksum covers the rows, not the file.
    rows = json.dumps(frame.to_dicts(), sort_keys=True, separators=(",", ":"), default=str)
    if checksum and hashlib.sha256(rows.encode()).hexdigest().encode() != checksum.strip():
        raise ValueError("its rows do not match its checksum")
    for row in msgspec.json.decode(rows, type=list[_Row]):
        if not (hours := calendar_of(markets()["US"]).on(row.date)):
            raise ValueError(f"the market was closed on {row.date}")
        yield Bar(known_at=hours.closes_at, opened_at=hours.opens_at, interval="1d", **msgspec.structs.asdict(row))


class _Row(msgspec.Struct):
    date: date
    open: Decimal
    high: Decimal
    low: Decimal
    close: Decimal
    volume: Decimal


def _articles(content: bytes, parsed: Parsed) -> Iterator[Article]:
    for item in msgspec.json.decode(content, type=_NewsFile).items:
        if item.datetime:
            known_at = datetime.fromtimestamp(item.datetime, UTC)
        elif item.published_utc and (stated := datetime.fromisoformat(item.published_utc)).tzinfo:
            known_at = stated
        else:
            parsed.withhold("undated_article", item.id)
            continue
        yield Article(
            known_at=known_at,
            id=hashlib.sha256(f"{SOURCE}:{item.id}".encode()).hexdigest()[:24],
            title=item.title,
            summary=item.description or "",
            publisher=item.source or str(item.publisher.get("name", "")),
            url=item.url or item.article_url or "",
        )


def _statements(content: bytes, symbol: str, parsed: Parsed) -> Iterator[Statement | Profile]:
    for filing in msgspec.json.decode(content, type=list[_Filing]):
        period = (symbol, filing.start_date, filing.end_date)
        if filing.timeframe == "ttm":
            continue
        if filing.acceptance_datetime and filing.acceptance_datetime.tzinfo:
            known_at = filing.acceptance_datetime
        elif filing.filing_date:
            # Without a time of day, only the end of that day is certain.
            known_at = markets()["US"].end_of(filing.filing_date)
        else:
            parsed.withhold("undated_statement", period)
            continue
        items = {name: filing.financials.get(part, {}).get(tag) for name, (part, tag) in _FIELDS.items()}
        values = {name: item.value for name, item in items.items() if item and item.value is not None}
        if "shares" in values and not _plausible_shares(values):
            parsed.withhold("implausible_shares", period)
            del values["shares"]
        yield Statement(known_at=known_at, start=filing.start_date, end=filing.end_date, values=values)
        if filing.company_name:
            yield Profile(known_at=known_at, name=filing.company_name)


def _plausible_shares(values: dict[str, Decimal]) -> bool:
    """Some counts are negative and some are in millions. Either would wreck a market value."""
    if values["shares"] <= 0:
        return False
    if not values.get("eps") or not values.get("net_income"):
        return True
    return Decimal("0.5") < abs(values["net_income"] / values["eps"]) / values["shares"] < 2


def _dividends(content: bytes) -> Iterator[Dividend]:
    market = markets()["US"]
    for each in msgspec.json.decode(content, type=list[_Dividend]):
        declared = market.end_of(each.declaration_date or each.ex_dividend_date)
        yield Dividend(
            known_at=min(declared, market.start_of(each.ex_dividend_date)),
            ex_date=each.ex_dividend_date,
            amount=each.cash_amount,
            special=each.dividend_type != "CD",
        )


def _splits(content: bytes) -> Iterator[Split]:
    for each in msgspec.json.decode(content, type=list[_Split]):
        known_at = markets()["US"].start_of(each.execution_date)
        yield Split(known_at=known_at, ex_date=each.execution_date, old=each.split_from, new=each.split_to)
