"""An account's state, as a fold over its events. `evolve` never rejects a recorded fact."""

from datetime import datetime
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from tradetape.events import Event
from tradetape.events.accounts import (
    AccountOpened,
    AccountWaiting,
    DividendPaid,
    HoldingMarked,
    HoldingSplit,
    Limits,
    OrderApproved,
    OrderCancelled,
    OrderFilled,
    Policy,
    TradeClosed,
)

ZERO = Decimal(0)
_CENT = Decimal("0.01")


def cash_amount(amount: Decimal) -> Decimal:
    """Prices keep all their digits. Cash is rounded, half to even, at the moment that it moves."""
    return amount.quantize(_CENT)


class Holding(Struct, frozen=True, kw_only=True):
    """An open trade. `order` is its plan, restated in today's shares."""

    order: OrderApproved
    quantity: Decimal
    entry_price: Decimal
    opened_at: datetime
    mark: Decimal
    highest: Decimal
    lowest: Decimal
    # The net cash that the trade has moved so far, which is its profit once nothing is held.
    cash_flow: Decimal
    fees: Decimal
    dividends: Decimal = ZERO
    bars_held: int = 0


class Account(Struct, frozen=True, kw_only=True):
    account_id: str
    currency: str
    cash: Decimal
    clock: datetime
    limits: Limits
    policy: Policy
    working: dict[str, OrderApproved] = {}
    holdings: dict[str, Holding] = {}

    @property
    def free_cash(self) -> Decimal:
        return self.cash - sum(order.reserved for order in self.working.values())

    def order_in(self, symbol: str) -> OrderApproved | None:
        """The order that is working in a symbol, or whose holding is still open."""
        return self.holdings[symbol].order if symbol in self.holdings else self.working.get(symbol)

    @property
    def equity(self) -> Decimal:
        return self.cash + sum(cash_amount(each.quantity * each.mark) for each in self.holdings.values())


def evolve(account: Account | None, fact: Event) -> Account:
    if isinstance(fact, AccountOpened):
        return Account(
            account_id=fact.account_id,
            currency=fact.currency,
            cash=fact.cash,
            clock=fact.clock,
            limits=fact.limits,
            policy=fact.policy,
        )
    if account is None:
        raise ValueError(f"{fact.TYPE} before the account was opened")
    match fact:
        case OrderApproved():
            return replace(account, working={**account.working, fact.instrument.symbol: fact})
        case OrderCancelled():
            return replace(account, working={s: o for s, o in account.working.items() if s != fact.symbol})
        case OrderFilled():
            return _fill(account, fact)
        case HoldingSplit():
            return _split(account, fact)
        case DividendPaid():
            held = account.holdings[fact.symbol]
            held = replace(held, dividends=held.dividends + fact.amount, cash_flow=held.cash_flow + fact.amount)
            return replace(_holding(account, held), cash=account.cash + fact.amount)
        case HoldingMarked():
            held = _seen(account.holdings[fact.symbol], fact.low, fact.high)
            held = replace(held, mark=fact.close, bars_held=held.bars_held + 1)
            return replace(_holding(account, held), clock=fact.at)
        case TradeClosed():
            symbol = fact.instrument.symbol
            return replace(account, holdings={s: h for s, h in account.holdings.items() if s != symbol})
        case AccountWaiting():
            return replace(account, clock=fact.clock)
        case _:
            return account


def _fill(account: Account, fill: OrderFilled) -> Account:
    flow = -cash_amount(fill.quantity * fill.price) - fill.fee
    working = dict(account.working)
    if fill.leg == "entry":
        held = Holding(
            order=working.pop(fill.symbol),
            quantity=fill.quantity,
            entry_price=fill.price,
            opened_at=fill.at,
            mark=fill.price,
            highest=fill.price,
            lowest=fill.price,
            cash_flow=flow,
            fees=fill.fee,
        )
    else:
        held = _seen(account.holdings[fill.symbol], fill.price, fill.price)
        held = replace(
            held, quantity=held.quantity + fill.quantity, cash_flow=held.cash_flow + flow, fees=held.fees + fill.fee
        )
    return replace(_holding(account, held), working=working, cash=account.cash + flow, clock=fill.at)


def _split(account: Account, split: HoldingSplit) -> Account:
    def price(before: Decimal) -> Decimal:
        return before * split.old / split.new

    def shares(before: Decimal) -> Decimal:
        return before * split.new / split.old

    def restated(order: OrderApproved) -> OrderApproved:
        return replace(
            order,
            quantity=shares(order.quantity),
            price=price(order.price),
            entry=order.entry and price(order.entry),
            stop=price(order.stop),
            target=price(order.target),
        )

    if order := account.working.get(split.symbol):
        account = replace(account, working={**account.working, split.symbol: restated(order)})
    if held := account.holdings.get(split.symbol):
        held = replace(
            held,
            order=restated(held.order),
            quantity=shares(held.quantity),
            entry_price=price(held.entry_price),
            mark=price(held.mark),
            highest=price(held.highest),
            lowest=price(held.lowest),
        )
        account = _holding(account, held)
    return account


def _seen(held: Holding, low: Decimal, high: Decimal) -> Holding:
    return replace(held, highest=max(held.highest, high), lowest=min(held.lowest, low))


def _holding(account: Account, held: Holding) -> Account:
    return replace(account, holdings={**account.holdings, held.order.instrument.symbol: held})
