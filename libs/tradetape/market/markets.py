"""Which market a symbol belongs to, and what a date means there."""

import re
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import msgspec

from tradetape.errors import BadInput
from tradetape.events.instrument import Instrument


class Market(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    pattern: str
    calendar: str
    zone: str
    currency: str
    lot: Decimal
    tick: Decimal
    benchmark: str
    fixture: bool = False

    @property
    def tz(self) -> ZoneInfo:
        return ZoneInfo(self.zone)

    def day_of(self, instant: datetime) -> date:
        return instant.astimezone(self.tz).date()

    def start_of(self, day: date) -> datetime:
        return datetime.combine(day, time.min, self.tz).astimezone(UTC)

    def end_of(self, day: date) -> datetime:
        return datetime.combine(day, time.max, self.tz).astimezone(UTC)


@cache
def markets() -> dict[str, Market]:
    return msgspec.toml.decode((files("tradetape.market") / "markets.toml").read_bytes(), type=dict[str, Market])


def market_of(instrument: Instrument) -> Market:
    return markets()[instrument.market]


def resolve(spelling: str) -> Instrument:
    symbol = spelling.strip().upper()
    for code, market in markets().items():
        if re.fullmatch(market.pattern, symbol):
            return Instrument(
                symbol=symbol,
                market=code,
                currency=market.currency,
                lot=market.lot,
                tick=market.tick,
                fixture=market.fixture,
            )
    message = f"{spelling[:40]!r} is not a symbol of a supported market; use a US ticker such as AAPL."
    raise BadInput("unknown_symbol", message)


def parse_day(text: str) -> date:
    try:
        day = datetime.strptime(text.strip(), "%Y-%m-%d").date()  # noqa: DTZ007 - only the date is kept
    except ValueError:
        raise BadInput("bad_date", f"{text[:40]!r} is not a date; write it as 2025-04-08.") from None
    if not 1900 <= day.year <= 2200:
        raise BadInput("bad_date", f"{day} is outside the years 1900 to 2200; check the year.")
    return day


def parse_instant(text: str, market: Market) -> datetime:
    """A date means its end in the market. A time must name its zone, as hours decide what was known."""
    if ":" not in text:
        return market.end_of(parse_day(text))
    try:
        instant = datetime.fromisoformat(text.strip())
    except ValueError:
        instant = None
    if instant is None or instant.tzinfo is None:
        message = f"{text[:40]!r} is not a time with a zone; write it as 2025-04-08T16:00-04:00."
        raise BadInput("bad_time", message)
    return instant
