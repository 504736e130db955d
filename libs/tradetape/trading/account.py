"""An account's state, as a fold over its events. `evolve` never rejects a recorded fact."""

from collections.abc import Mapping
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
CENT = Decimal("0.01")

# Prices by symbol. A holding that has none is valued at its last mark.
Prices = Mapping[str, Decimal]


def cash_amount(amount: Decimal) -> Decimal:
    """Prices keep all their digits. Cash is rounded, half to even, at the moment that it moves."""
    return amount.quantize(CENT)


class Holding(Struct, frozen=True, kw_only=True):
    """An open trade. `order` is its plan, restated in today's shares. A short's quantities are negative."""

    order: OrderApproved
    quantity: Decimal
    # All that the trade has entered, of which `entry_price` is the mean price.
    entered: Decimal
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
        return self.free_cash_at({})

    def free_cash_at(self, prices: Prices) -> Decimal:
        """A short locks its proceeds and as much again, so it uses cash as a purchase does and gives no leverage."""
        reserved = sum(order.reserved for order in self.working.values())
        return self.cash - reserved - 2 * self.owed_at(prices)

    def owed_at(self, prices: Prices) -> Decimal:
        """What it would cost to buy back every short."""
        return -sum((self.value_at(s, prices) for s, held in self.holdings.items() if held.quantity < 0), ZERO)

    def value_at(self, symbol: str, prices: Prices) -> Decimal:
        held = self.holdings.get(symbol)
        return cash_amount(held.quantity * prices.get(symbol, held.mark)) if held else ZERO

    def quantity_in(self, symbol: str) -> Decimal:
        return self.holdings[symbol].quantity if symbol in self.holdings else ZERO

    def order_in(self, symbol: str) -> OrderApproved | None:
        """The order that is working in a symbol, or whose holding is still open."""
        return self.holdings[symbol].order if symbol in self.holdings else self.working.get(symbol)

    @property
    def equity(self) -> Decimal:
        return self.equity_at({})

    def equity_at(self, prices: Prices) -> Decimal:
        return self.cash + sum(self.value_at(symbol, prices) for symbol in self.holdings)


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
            working = {**account.working, fact.instrument.symbol: fact}
            return replace(account, working=working, clock=max(account.clock, fact.decided_at))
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
            return replace(_holding(account, held), clock=max(account.clock, fact.at))
        case TradeClosed():
            symbol = fact.instrument.symbol
            return replace(account, holdings={s: h for s, h in account.holdings.items() if s != symbol})
        case AccountWaiting():
            return replace(account, clock=max(account.clock, fact.clock))
        case _:
            return account


def _fill(account: Account, fill: OrderFilled) -> Account:
    held = account.holdings.get(fill.symbol) or Holding(
        order=account.working[fill.symbol],
        quantity=ZERO,
        entered=ZERO,
        entry_price=fill.price,
        opened_at=fill.at,
        mark=fill.price,
        highest=fill.price,
        lowest=fill.price,
        cash_flow=ZERO,
        fees=ZERO,
    )
    if fill.leg == "entry":
        entered = held.entered + fill.quantity
        mean = held.entry_price + (fill.price - held.entry_price) * fill.quantity / entered
        held = replace(held, entered=entered, entry_price=mean if held.entered else fill.price)
    flow = -cash_amount(fill.quantity * fill.price) - fill.fee
    held = replace(
        _seen(held, fill.price, fill.price),
        quantity=held.quantity + fill.quantity,
        cash_flow=held.cash_flow + flow,
        fees=held.fees + fill.fee,
    )
    working = dict(account.working)
    if not fill.partial and (order := working.get(fill.symbol)) and order.order_id == fill.order_id:
        del working[fill.symbol]
    clock = max(account.clock, fill.at)
    return replace(_holding(account, held), working=working, cash=account.cash + flow, clock=clock)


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
            stop=order.stop and price(order.stop),
            target=order.target and price(order.target),
        )

    if order := account.working.get(split.symbol):
        account = replace(account, working={**account.working, split.symbol: restated(order)})
    if held := account.holdings.get(split.symbol):
        held = replace(
            held,
            order=restated(held.order),
            quantity=shares(held.quantity),
            entered=shares(held.entered),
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
