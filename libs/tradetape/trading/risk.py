"""The risk gate. Each rule refuses with a stable code, the figure that it saw and the limit."""

from collections.abc import Callable
from decimal import Decimal

from tradetape.events.accounts import Limits, OrderApproved, Policy, Refusal
from tradetape.trading.account import ZERO, Account, cash_amount
from tradetape.trading.sizing import Proposal, Sized

_FRACTION = Decimal("0.0001")


def missing_input(proposal: Proposal, policy: Policy, *, is_exit: bool = False) -> list[Refusal]:
    """What stops a decision from being sized at all. Nothing missing is ever replaced by a guess."""
    refusals = []
    if proposal.last_bar is None:
        message = f"{proposal.instrument.symbol} has no price; import recent bars."
        refusals.append(_refuse("no_price", message, None, None))
    elif not is_exit and (behind := proposal.last_close_at - proposal.last_bar.known_at).total_seconds() > 0:
        hours = Decimal(round(behind.total_seconds() / 3600))
        message = f"The last price is {hours} hours older than the last close; the limit is 0."
        refusals.append(_refuse("stale_price", message, hours, ZERO))
    levels = {"stop": proposal.decision.stop, "target": proposal.decision.target}
    if policy.kind == "bracket" and (absent := [name for name, level in levels.items() if level is None]):
        message = f"The decision gives no {' and no '.join(absent)}; a bracket needs 2 exits."
        refusals.append(_refuse("missing_level", message, Decimal(2 - len(absent)), Decimal(2)))
    if policy.kind == "target" and proposal.decision.weight is None:
        refusals.append(_refuse("missing_weight", "The decision gives no weight for the portfolio.", None, None))
    return refusals


def broken_rules(order: Sized, proposal: Proposal, account: Account, limits: Limits) -> list[Refusal]:
    """Every rule that the order breaks, so that one refusal tells the whole story."""
    rules = _AIM_RULES if order.aim else _BRACKET_RULES
    return [refusal for rule in rules if (refusal := rule(order, proposal, account, limits))]


def may_have_traded(order: OrderApproved, proposal: Proposal) -> bool:
    """Whether the order's session is under way. Its bar comes at the close, and until then nobody knows."""
    return proposal.last_close_at < order.expires_at < proposal.next_close_at


def _stop_side(order: Sized, _proposal: Proposal, _account: Account, _limits: Limits) -> Refusal | None:
    return _level_side("stop", order.stop, order, below=not order.short)


def _target_side(order: Sized, _proposal: Proposal, _account: Account, _limits: Limits) -> Refusal | None:
    return _level_side("target", order.target, order, below=order.short)


def _level_side(name: str, level: Decimal | None, order: Sized, *, below: bool) -> Refusal | None:
    """A level must lie beyond both the price and the planned entry."""
    nearest = (min if below else max)(order.price, order.entry or order.price)
    if level is None or (level < nearest if below else level > nearest):
        return None
    message = f"The {name}, {level}, is not {'below' if below else 'above'} the entry at {nearest}."
    return _refuse(f"{name}_wrong_side", message, level, nearest)


def _entry_drift(order: Sized, _proposal: Proposal, _account: Account, limits: Limits) -> Refusal | None:
    drift = abs((order.entry or order.price) / order.price - 1)
    if (limit := limits.max_entry_drift_fraction) is None or drift <= limit:
        return None
    message = f"The planned entry, {order.entry}, is {drift:.2%} from the price; the limit is {limit:.2%}."
    return _refuse("entry_drift", message, drift.quantize(_FRACTION), limit)


def _one_lot(order: Sized, proposal: Proposal, _account: Account, _limits: Limits) -> Refusal | None:
    if order.quantity:
        return None
    lot = proposal.instrument.lot
    message = f"At {order.price} the order comes to {order.quantity} shares; the smallest lot is {lot}."
    return _refuse("below_lot", message, order.quantity, lot)


def _order_size(order: Sized, _proposal: Proposal, _account: Account, limits: Limits) -> Refusal | None:
    notional = cash_amount(order.adds * order.price)
    if (limit := limits.max_order_notional) is None or notional <= limit:
        return None
    return _refuse("order_size", f"The order is worth {notional:,}; the limit is {limit:,}.", notional, limit)


def _cash(order: Sized, _proposal: Proposal, account: Account, _limits: Limits) -> Refusal | None:
    if order.cost <= account.free_cash:
        return None
    message = f"The order needs {order.cost:,} in cash, and {account.free_cash:,} is free."
    return _refuse("insufficient_cash", message, order.cost, account.free_cash)


def _risk_at_stop(order: Sized, _proposal: Proposal, account: Account, limits: Limits) -> Refusal | None:
    if order.stop is None or limits.max_risk_fraction is None:
        return None
    at_risk = cash_amount(order.quantity * (order.price - order.stop))
    if at_risk <= (limit := cash_amount(account.equity * limits.max_risk_fraction)):
        return None
    message = f"The stop would lose {at_risk:,}; the limit is {limit:,}, {limits.max_risk_fraction:.1%} of equity."
    return _refuse("risk_at_stop", message, at_risk, limit)


def _one_trade(_order: Sized, proposal: Proposal, account: Account, _limits: Limits) -> Refusal | None:
    symbol = proposal.instrument.symbol
    if account.order_in(symbol) is None:
        return None
    message = f"This would be trade 2 in {symbol}; the limit is 1 at a time."
    return _refuse("trade_open", message, Decimal(2), Decimal(1))


def _one_order(_order: Sized, proposal: Proposal, account: Account, _limits: Limits) -> Refusal | None:
    symbol = proposal.instrument.symbol
    if symbol not in account.working:
        return None
    message = f"This would be working order 2 in {symbol}; the limit is 1 at a time."
    return _refuse("order_working", message, Decimal(2), Decimal(1))


_Rule = Callable[[Sized, Proposal, Account, Limits], Refusal | None]
# An aim needs no cash rule: sales at the same open pay for it, and it is cut to what they leave.
_AIM_RULES: tuple[_Rule, ...] = (_order_size, _one_order)
_BRACKET_RULES: tuple[_Rule, ...] = (
    _stop_side,
    _target_side,
    _entry_drift,
    _one_lot,
    _order_size,
    _cash,
    _risk_at_stop,
    _one_trade,
)


def _refuse(code: str, message: str, observed: Decimal | None, limit: Decimal | None) -> Refusal:
    return Refusal(code=code, message=message, observed=observed, limit=limit)
