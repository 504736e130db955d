"""Accounts, orders and trades. One stream per account, so that two approvals cannot spend the same cash."""

from datetime import date
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from tradetape.events.envelope import Event, Instant, event
from tradetape.events.instrument import Instrument

Exit = Literal["stop", "target", "horizon"]


def account_stream(account_id: str) -> str:
    return f"account-{account_id}"


def review_stream(order_id: str) -> str:
    return f"review-{order_id}"


class Limits(Struct, frozen=True, kw_only=True):
    """What the risk gate enforces. Nothing that a model says can widen these."""

    max_order_notional: Decimal
    max_risk_fraction: Decimal
    max_entry_drift_fraction: Decimal


class Policy(Struct, frozen=True, kw_only=True):
    """How a decision becomes an order, and what a simulated fill costs on each side."""

    order_notional: Decimal
    default_horizon: int
    fee_bps: Decimal
    slippage_bps: Decimal


class Refusal(Struct, frozen=True, kw_only=True):
    """A broken rule. `observed` is null where the figure itself is what is missing."""

    code: str
    message: str
    observed: Decimal | None
    limit: Decimal | None


@event("account.opened")
class AccountOpened(Event, frozen=True, kw_only=True):
    account_id: str
    broker: str
    currency: str
    cash: Decimal
    clock: Instant
    limits: Limits
    policy: Policy


@event("order.approved")
class OrderApproved(Event, frozen=True, kw_only=True):
    """One bracket: an entry at the next open, with its stop and target. `reserved` cash is set aside."""

    order_id: str
    run_id: str
    account_id: str
    instrument: Instrument
    quantity: Decimal
    price: Decimal
    entry: Decimal | None
    stop: Decimal
    target: Decimal
    horizon: int
    reserved: Decimal
    decided_at: Instant
    expires_at: Instant


@event("order.refused")
class OrderRefused(Event, frozen=True, kw_only=True):
    order_id: str
    run_id: str
    account_id: str
    instrument: Instrument
    quantity: Decimal | None
    refusals: tuple[Refusal, ...]


@event("order.skipped")
class OrderSkipped(Event, frozen=True, kw_only=True):
    """The account already is as the decision wants it, so there is no order to judge."""

    run_id: str
    account_id: str
    symbol: str
    code: str
    message: str


@event("order.filled")
class OrderFilled(Event, frozen=True, kw_only=True):
    """One leg traded. `ambiguous` marks a bar that reached both exits, where the stop is assumed."""

    order_id: str
    symbol: str
    leg: Literal["entry", "stop", "target", "horizon"]
    quantity: Decimal
    price: Decimal
    fee: Decimal
    at: Instant
    ambiguous: bool = False


@event("order.cancelled")
class OrderCancelled(Event, frozen=True, kw_only=True):
    order_id: str
    symbol: str
    code: str
    message: str


@event("holding.split")
class HoldingSplit(Event, frozen=True, kw_only=True):
    symbol: str
    ex_date: date
    old: Decimal
    new: Decimal


@event("dividend.paid")
class DividendPaid(Event, frozen=True, kw_only=True):
    symbol: str
    ex_date: date
    amount: Decimal


@event("holding.marked")
class HoldingMarked(Event, frozen=True, kw_only=True):
    """A bar closed with the holding still open."""

    symbol: str
    at: Instant
    high: Decimal
    low: Decimal
    close: Decimal


@event("trade.closed")
class TradeClosed(Event, frozen=True, kw_only=True):
    """A round trip. Prices and quantity are in the shares of the closing day; `profit` is after all costs."""

    order_id: str
    run_id: str
    account_id: str
    instrument: Instrument
    quantity: Decimal
    planned_entry: Decimal
    stop: Decimal
    target: Decimal
    horizon: int
    entry_price: Decimal
    exit_price: Decimal
    highest: Decimal
    lowest: Decimal
    opened_at: Instant
    closed_at: Instant
    bars_held: int
    exit: Exit
    ambiguous: bool
    fees: Decimal
    dividends: Decimal
    profit: Decimal


@event("account.waiting")
class AccountWaiting(Event, frozen=True, kw_only=True):
    """The data ended with an order working or a holding open. Newer bars will carry it on."""

    account_id: str
    clock: Instant


@event("trade.reviewed")
class TradeReviewed(Event, frozen=True, kw_only=True):
    """A closed trade against its plan and its market. Returns are fractions of the entry's value."""

    order_id: str
    run_id: str
    symbol: str
    exit: Exit
    profit: Decimal
    net_return: float
    planned_reward_to_risk: float
    # Profit in units of the loss planned at the stop.
    r_multiple: float
    entry_slippage: float
    best_excursion: float
    worst_excursion: float
    benchmark: str
    market_return: float | None
    excess_return: float | None
    summary: str
