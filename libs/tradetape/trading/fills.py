"""What one bar does to an account. Where a bar leaves doubt, the trade gets the worse outcome."""

from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from tradetape.events import Event
from tradetape.events.accounts import (
    DividendPaid,
    Exit,
    HoldingMarked,
    HoldingSplit,
    OrderApproved,
    OrderCancelled,
    OrderFilled,
    Policy,
    TradeClosed,
)
from tradetape.events.market import Bar, Dividend, Split
from tradetape.trading.account import Account, Holding, cash_amount, evolve
from tradetape.trading.sizing import BPS, whole_lots


class Session(Struct, frozen=True, kw_only=True):
    """A bar, with the corporate actions that took effect between the bar before and its open."""

    symbol: str
    bar: Bar
    actions: tuple[Split | Dividend, ...] = ()


def sessions(symbol: str, bars: Sequence[Bar], actions: Sequence[Split | Dividend]) -> list[Session]:
    """The sessions that follow `bars[0]`. An ex-date that falls in a gap goes to the bar after it."""
    in_order = sorted(actions, key=lambda action: (action.ex_date, isinstance(action, Dividend)))
    return [
        Session(symbol=symbol, bar=bar, actions=tuple(a for a in in_order if last.date < a.ex_date <= bar.date))
        for last, bar in pairwise(bars)
    ]


def trade_session(account: Account, policy: Policy, session: Session) -> list[Event]:
    facts: list[Event] = []

    def happen(rule: Callable[[Account], Sequence[Event]]) -> None:
        nonlocal account
        for fact in rule(account):
            facts.append(fact)
            account = evolve(account, fact)

    # Actions come before the entry: shares bought at the ex-date's open earn no dividend.
    for action in session.actions:
        happen(lambda now: _act(now, session.symbol, action))  # noqa: B023 - called at once
    happen(lambda now: _enter(now, policy, session))
    happen(lambda now: _reach_level(now, policy, session))
    happen(lambda now: _mark(now, session))
    happen(lambda now: _reach_horizon(now, policy, session))
    return facts


def _act(account: Account, symbol: str, action: Split | Dividend) -> list[Event]:
    held = account.holdings.get(symbol)
    if isinstance(action, Split) and account.order_in(symbol):
        return [HoldingSplit(symbol=symbol, ex_date=action.ex_date, old=action.old, new=action.new)]
    if isinstance(action, Dividend) and held:
        amount = cash_amount(held.quantity * action.amount)
        return [DividendPaid(symbol=symbol, ex_date=action.ex_date, amount=amount)]
    return []


def _enter(account: Account, policy: Policy, session: Session) -> list[Event]:
    order, bar = account.working.get(session.symbol), session.bar
    # A bar that opened before the decision has a price from before the agents knew what they knew.
    if order is None or bar.opened_at <= order.decided_at:
        return []
    if bar.opened_at >= order.expires_at:
        message = f"The session after the decision has no bar; the next is {bar.date}, too late to enter."
        return [_cancel(order, "no_bar", message)]
    price = bar.open * (1 + policy.slippage_bps / BPS)
    # After a gap up the reserved cash may fall short, and cash never goes below zero.
    budget = account.free_cash + order.reserved - Decimal("0.01")
    affordable = max(budget, Decimal(0)) / (price * (1 + policy.fee_bps / BPS))
    quantity = whole_lots(min(order.quantity, affordable), order.instrument)
    if not quantity:
        return [_cancel(order, "below_lot", f"At the open of {bar.open} the order is less than one lot.")]
    return [_fill(order, "entry", quantity, price, bar.opened_at, policy)]


def _reach_level(account: Account, policy: Policy, session: Session) -> list[Event]:
    held, bar = account.holdings.get(session.symbol), session.bar
    if held is None:
        return []
    stop, target = held.order.stop, held.order.target
    if bar.open <= stop:
        return _close(account, policy, held, "stop", bar.open, bar.opened_at)
    if bar.open >= target:
        return _close(account, policy, held, "target", bar.open, bar.opened_at)
    if bar.low <= stop:
        return _close(account, policy, held, "stop", stop, bar.known_at, ambiguous=bar.high >= target)
    if bar.high >= target:
        return _close(account, policy, held, "target", target, bar.known_at)
    return []


def _mark(account: Account, session: Session) -> list[Event]:
    if session.symbol not in account.holdings:
        return []
    bar = session.bar
    return [HoldingMarked(symbol=session.symbol, at=bar.known_at, high=bar.high, low=bar.low, close=bar.close)]


def _reach_horizon(account: Account, policy: Policy, session: Session) -> list[Event]:
    held = account.holdings.get(session.symbol)
    if held is None or held.bars_held < held.order.horizon:
        return []
    return _close(account, policy, held, "horizon", session.bar.close, session.bar.known_at)


def _close(
    account: Account, policy: Policy, held: Holding, leg: Exit, level: Decimal, at: datetime, *, ambiguous: bool = False
) -> list[Event]:
    order = held.order
    # A target is a limit order. The other exits are market orders, and slip.
    price = level if leg == "target" else level * (1 - policy.slippage_bps / BPS)
    fill = _fill(order, leg, -held.quantity, price, at, policy, ambiguous=ambiguous)
    after = evolve(account, fill).holdings[order.instrument.symbol]
    closed = TradeClosed(
        order_id=order.order_id,
        run_id=order.run_id,
        account_id=order.account_id,
        instrument=order.instrument,
        quantity=held.quantity,
        planned_entry=order.entry or order.price,
        stop=order.stop,
        target=order.target,
        horizon=order.horizon,
        entry_price=held.entry_price,
        exit_price=price,
        highest=after.highest,
        lowest=after.lowest,
        opened_at=held.opened_at,
        closed_at=at,
        # The bar of a stop or target was never marked, and still counts.
        bars_held=held.bars_held + (leg != "horizon"),
        exit=leg,
        ambiguous=ambiguous,
        fees=after.fees,
        dividends=after.dividends,
        profit=after.cash_flow,
    )
    return [fill, closed]


def _fill(
    order: OrderApproved,
    leg: Literal["entry"] | Exit,
    quantity: Decimal,
    price: Decimal,
    at: datetime,
    policy: Policy,
    *,
    ambiguous: bool = False,
) -> OrderFilled:
    return OrderFilled(
        order_id=order.order_id,
        symbol=order.instrument.symbol,
        leg=leg,
        quantity=quantity,
        price=price,
        fee=cash_amount(abs(quantity) * price * policy.fee_bps / BPS),
        at=at,
        ambiguous=ambiguous,
    )


def _cancel(order: OrderApproved, code: str, message: str) -> OrderCancelled:
    return OrderCancelled(order_id=order.order_id, symbol=order.instrument.symbol, code=code, message=message)
