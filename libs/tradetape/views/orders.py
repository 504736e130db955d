"""An order from the risk gate's verdict to its review."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tradetape.events import Recorded
from tradetape.events.accounts import (
    Aim,
    OrderApproved,
    OrderCancelled,
    OrderFilled,
    OrderRefused,
    Refusal,
    TradeClosed,
    TradeReviewed,
)

# "filled" is an order that has traded, and "closed" one whose holding has ended since.
Status = Literal["refused", "approved", "filled", "closed", "cancelled"]

HANDLES = (OrderApproved, OrderRefused, OrderFilled, OrderCancelled, TradeClosed, TradeReviewed)


class OrderView(Struct, frozen=True, kw_only=True):
    order_id: str
    run_id: str
    account_id: str
    position: int
    status: Status
    symbol: str
    fixture: bool
    quantity: Decimal | None
    stop: Decimal | None = None
    target: Decimal | None = None
    horizon: int | None = None
    aim: Aim | None = None
    refusals: tuple[Refusal, ...] = ()
    fills: tuple[OrderFilled, ...] = ()
    cancelled_because: str | None = None
    profit: Decimal | None = None
    review: TradeReviewed | None = None


def evolve(view: OrderView | None, recorded: Recorded) -> OrderView | None:
    match fact := recorded.decode():
        case OrderApproved() | OrderRefused():
            view = OrderView(
                order_id=fact.order_id,
                run_id=fact.run_id,
                account_id=fact.account_id,
                position=recorded.position,
                status="approved",
                symbol=fact.instrument.symbol,
                fixture=fact.instrument.fixture,
                quantity=fact.quantity,
            )
            if isinstance(fact, OrderRefused):
                return replace(view, status="refused", refusals=fact.refusals)
            return replace(view, stop=fact.stop, target=fact.target, horizon=fact.horizon, aim=fact.aim)
        case OrderFilled() if view:
            return replace(view, status="filled", fills=(*view.fills, fact))
        case OrderCancelled() if view:
            return replace(view, status="cancelled", cancelled_because=fact.message)
        case TradeClosed() if view:
            return replace(view, status="closed", profit=fact.profit)
        case TradeReviewed() if view:
            return replace(view, review=fact)
        case _:
            return view
