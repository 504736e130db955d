"""What an instrument was worth at an instant. A figure that cannot be computed is null, never zero."""

from datetime import date
from decimal import Decimal

from msgspec import Struct

from tradetape.events.envelope import Instant


class Quarter(Struct, frozen=True, kw_only=True):
    """In today's shares. `derived` names the figures that are a longer filed period less its earlier part."""

    known_at: Instant
    start: date
    end: date
    values: dict[str, Decimal]
    derived: tuple[str, ...] = ()


class Valuation(Struct, frozen=True, kw_only=True):
    """Multiples and yields are on the trailing twelve months to `period_end`, and yields are fractions.

    The range covers `range_since` to `day`, which is 52 weeks only if `range_is_52_weeks`.
    """

    known_at: Instant
    day: date
    currency: str
    close: Decimal
    range_low: Decimal
    range_high: Decimal
    range_since: date
    range_is_52_weeks: bool
    dividend_yield: Decimal | None
    period_end: date | None = None
    market_cap: Decimal | None = None
    enterprise_value: Decimal | None = None
    pe: Decimal | None = None
    ps: Decimal | None = None
    pb: Decimal | None = None
    ev_ebitda: Decimal | None = None
    earnings_yield: Decimal | None = None
    free_cash_flow_yield: Decimal | None = None
    trailing: dict[str, Decimal] = {}
    balance: dict[str, Decimal] = {}
    quarters: tuple[Quarter, ...] = ()
