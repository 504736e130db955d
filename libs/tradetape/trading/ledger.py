"""The events of one step. Each is folded as it happens, so that the next rule sees its effect."""

from datetime import datetime
from decimal import Decimal

from tradetape.events import Event
from tradetape.events.accounts import Exit, Leg, OrderApproved, OrderCancelled, OrderFilled, Policy, TradeClosed
from tradetape.trading.account import Account, cash_amount, evolve
from tradetape.trading.sizing import BPS


class Ledger:
    def __init__(self, account: Account, policy: Policy) -> None:
        self.account = account
        self.policy = policy
        self.facts: list[Event] = []

    def add(self, fact: Event) -> None:
        self.facts.append(fact)
        self.account = evolve(self.account, fact)

    def cancel(self, order: OrderApproved, code: str, message: str) -> None:
        self.add(OrderCancelled(order_id=order.order_id, symbol=order.instrument.symbol, code=code, message=message))

    def fill(
        self, order: OrderApproved, leg: Leg, quantity: Decimal, level: Decimal, at: datetime, **marks: bool
    ) -> None:
        """Trade at a level, with costs. A fill that leaves nothing held closes the trade."""
        symbol = order.instrument.symbol
        # A target is a limit order. All else is a market order, and slips.
        slippage = self.policy.slippage_bps / BPS
        price = level if leg == "target" else level * (1 + slippage if quantity > 0 else 1 - slippage)
        fee = cash_amount(abs(quantity) * price * self.policy.fee_bps / BPS)
        fill = OrderFilled(
            order_id=order.order_id, symbol=symbol, leg=leg, quantity=quantity, price=price, fee=fee, at=at, **marks
        )
        self.add(fill)
        if leg != "entry" and not self.account.quantity_in(symbol):
            self.add(self._closed(fill, leg))

    def close(self, symbol: str, leg: Exit, level: Decimal, at: datetime, *, ambiguous: bool = False) -> None:
        held = self.account.holdings[symbol]
        self.fill(held.order, leg, -held.quantity, level, at, ambiguous=ambiguous)

    def _closed(self, fill: OrderFilled, leg: Exit) -> TradeClosed:
        held = self.account.holdings[fill.symbol]
        order = held.order
        return TradeClosed(
            order_id=order.order_id,
            run_id=order.run_id,
            account_id=order.account_id,
            instrument=order.instrument,
            quantity=held.entered,
            planned_entry=order.entry or order.price,
            stop=order.stop,
            target=order.target,
            horizon=order.horizon,
            entry_price=held.entry_price,
            exit_price=fill.price,
            highest=held.highest,
            lowest=held.lowest,
            opened_at=held.opened_at,
            closed_at=fill.at,
            # The bar of a stop or target was never marked, and still counts.
            bars_held=held.bars_held + (leg in ("stop", "target")),
            exit=leg,
            ambiguous=fill.ambiguous,
            fees=held.fees,
            dividends=held.dividends,
            profit=held.cash_flow,
        )
