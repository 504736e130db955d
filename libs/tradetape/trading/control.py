"""What a person's command does to an account: a halt, and the settling of what the broker and the record dispute."""

from collections.abc import Collection
from datetime import datetime
from decimal import Decimal

from tradetape.errors import BadInput
from tradetape.events import Event
from tradetape.events.accounts import OrderApproved, OrderFilled
from tradetape.events.brokers import DifferenceSettled
from tradetape.events.controls import AccountHalted
from tradetape.trading.account import ZERO, Account
from tradetape.trading.fills import Delisting, close_out
from tradetape.trading.ledger import Ledger
from tradetape.trading.reconciling import expected
from tradetape.trading.sizing import kept
from tradetape.trading.tickets import client_id


def halt(
    account: Account, *, by: str, reason: str, flatten: bool, everywhere: bool, wall: datetime, exits_too: bool = False
) -> list[Event]:
    """Entries that have not reached a broker are cancelled here. What has is for the monitor."""
    ledger, name, now = Ledger(account, account.policy), account.account_id, account.now(wall)
    if flatten or not any(each.everywhere == everywhere for each in account.halts):
        ledger.add(AccountHalted(account_id=name, by=by, reason=reason, flatten=flatten, everywhere=everywhere, at=now))
    for order in (*account.queued.values(), *account.working.values()):
        if not account.is_sent(order) and (flatten or exits_too or not _reduces(account, order)):
            ledger.cancel(order, "halted", f"Trading was halted by {by} before the order had gone out.")
    return ledger.facts


def withdraw(account: Account, order_ids: Collection[str], *, by: str, wall: datetime) -> list[Event]:
    """Take back what has not filled of these entries. What is held, and every exit, stays as it is."""
    ledger, message = Ledger(account, account.policy), f"Withdrawn by {by}."
    for order in account.working.values():
        if order.order_id not in order_ids or _reduces(account, order):
            continue
        if account.is_sent(order):
            ledger.hear(client_id(order.order_id), "cancel_asked", wall, message)
        else:
            ledger.cancel(order, "withdrawn", message)
    return ledger.facts


def _reduces(account: Account, order: OrderApproved) -> bool:
    return order.is_exit or order.quantity * account.quantity_in(order.instrument.symbol) < 0


def settle(
    account: Account, symbol: str, *, by: str, price: Decimal | None, delisted: bool, wall: datetime
) -> list[Event]:
    """Take the broker's word for a symbol. Missing shares count as sold, and extra ones are left alone from now on."""
    ledger, now, name = Ledger(account, account.policy), account.now(wall), account.account_id
    if delisted and not account.is_outside:
        if account.order_in(symbol) is None:
            raise BadInput(
                "nothing_held", f"{name} has no order or holding in {symbol}; see `tradetape accounts show {name}`."
            )
        return close_out(account, account.policy, Delisting(symbol=symbol, at=now, price=price))
    for placed in account.link.tickets_in(symbol):
        if placed.state == "unknown":
            ledger.hear(placed.client_id, "never_seen", now, f"Given up by {by}.")
    if known := account.link.differences.get(symbol):
        found = expected(account, symbol) + known.found - known.expected
        held = account.holdings.get(symbol)
        stays = kept(held.quantity, found) if held else ZERO
        if held and stays != held.quantity:
            fill = OrderFilled(
                order_id=held.order.order_id,
                symbol=symbol,
                leg="delisted" if delisted else "manual",
                quantity=stays - held.quantity,
                price=held.mark if price is None else price,
                fee=ZERO,
                at=now,
                partial=account.working.get(symbol) is not None
                and account.working[symbol].order_id == held.order.order_id,
            )
            ledger.book(fill)
        ledger.add(DifferenceSettled(account_id=name, symbol=symbol, by=by, unmanaged=found - stays))
    if not ledger.facts:
        message = f"{name} has no difference and no unknown order in {symbol}; see `tradetape accounts show {name}`."
        raise BadInput("nothing_to_settle", message)
    return ledger.facts
