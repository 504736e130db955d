"""From a decision to the order that it asks for. Whether that order is allowed is for `risk` to say."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct

from tradetape.events.accounts import Policy
from tradetape.events.instrument import Instrument
from tradetape.events.market import Bar
from tradetape.events.values import Decision
from tradetape.trading.account import cash_amount

BPS = Decimal(10_000)


class Proposal(Struct, frozen=True, kw_only=True):
    """A decision, with what the market looked like at the account's clock."""

    run_id: str
    instrument: Instrument
    decision: Decision
    last_bar: Bar | None
    # From the calendar: when the latest session closed, and when the next one to open will close.
    last_close_at: datetime
    next_close_at: datetime


class Sized(Struct, frozen=True, kw_only=True):
    quantity: Decimal
    price: Decimal
    entry: Decimal | None
    stop: Decimal
    target: Decimal
    # The cash that it needs at `price`, with fee and slippage.
    cost: Decimal


def size(proposal: Proposal, policy: Policy, price: Decimal, stop: Decimal, target: Decimal) -> Sized:
    instrument = proposal.instrument
    quantity = whole_lots(policy.order_notional / price, instrument)
    return Sized(
        quantity=quantity,
        price=price,
        entry=proposal.decision.entry,
        stop=_on_tick(stop, instrument),
        target=_on_tick(target, instrument),
        cost=cash_amount(quantity * price * (1 + policy.slippage_bps / BPS) * (1 + policy.fee_bps / BPS)),
    )


def whole_lots(quantity: Decimal, instrument: Instrument) -> Decimal:
    return quantity // instrument.lot * instrument.lot


def _on_tick(price: Decimal, instrument: Instrument) -> Decimal:
    return round(price / instrument.tick) * instrument.tick
