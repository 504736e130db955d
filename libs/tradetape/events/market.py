"""Market data. Every datum says when it became knowable, and a revision is a new datum with the same key."""

from datetime import date
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from tradetape.events.envelope import Instant
from tradetape.events.values import require_positive

Kind = Literal["bars", "news", "fundamentals", "actions", "profile"]


class Bar(Struct, frozen=True, kw_only=True, tag="bar"):
    """Prices as traded. `known_at` is the bar's close."""

    known_at: Instant
    opened_at: Instant
    date: date
    interval: str
    open: Decimal
    high: Decimal
    low: Decimal
    close: Decimal
    volume: Decimal

    def __post_init__(self) -> None:
        require_positive(open=self.open, high=self.high, low=self.low, close=self.close)
        if not (self.volume.is_finite() and self.volume >= 0):
            raise ValueError(f"volume must be zero or more, not {self.volume}")
        if self.low > min(self.open, self.close) or self.high < max(self.open, self.close):
            raise ValueError(f"open {self.open} and close {self.close} must lie in {self.low} to {self.high}")


class Article(Struct, frozen=True, kw_only=True, tag="article"):
    known_at: Instant
    id: str
    title: str
    summary: str = ""
    publisher: str = ""
    url: str = ""


class Statement(Struct, frozen=True, kw_only=True, tag="statement"):
    """One period's figures as filed. A restatement repeats the whole period with a later `known_at`."""

    known_at: Instant
    start: date
    end: date
    values: dict[str, Decimal]


class Split(Struct, frozen=True, kw_only=True, tag="split"):
    """From the open of `ex_date`, each `old` shares are `new` shares."""

    known_at: Instant
    ex_date: date
    old: Decimal
    new: Decimal

    def __post_init__(self) -> None:
        require_positive(old=self.old, new=self.new)


class Dividend(Struct, frozen=True, kw_only=True, tag="dividend"):
    known_at: Instant
    ex_date: date
    amount: Decimal
    special: bool = False

    def __post_init__(self) -> None:
        require_positive(amount=self.amount)


class Profile(Struct, frozen=True, kw_only=True, tag="profile"):
    """What the issuer was called, from `known_at` on."""

    known_at: Instant
    name: str


Datum = Bar | Article | Statement | Split | Dividend | Profile


def identify(datum: Datum) -> tuple[Kind, str]:
    """A datum's kind, and the key that it shares with its revisions."""
    match datum:
        case Bar():
            return "bars", f"{datum.interval}:{int(datum.opened_at.timestamp())}"
        case Article():
            return "news", datum.id
        case Statement():
            return "fundamentals", f"{datum.start}:{datum.end}"
        case Split():
            return "actions", f"split:{datum.ex_date}"
        case Dividend():
            return "actions", f"{'special' if datum.special else 'dividend'}:{datum.ex_date}"
        case Profile():
            return "profile", "name"
