"""The one account rule. Whatever happens to an account, on paper or in a backtest, is `step` of an input."""

from datetime import datetime
from decimal import Decimal
from functools import reduce

from tradetape.events import Event, derive_id
from tradetape.events.accounts import (
    AccountOpened,
    Aim,
    Limits,
    OrderApproved,
    OrderCancelled,
    OrderRefused,
    OrderSkipped,
    Policy,
    Refusal,
)
from tradetape.trading import risk
from tradetape.trading.account import Account, evolve
from tradetape.trading.fills import Delisting, Session, close_out, trade_sessions
from tradetape.trading.limits import DEFAULT_LIMITS, DEFAULT_POLICY, RESEARCH_LIMITS
from tradetape.trading.sizing import Proposal, Sized, aim_of, is_short, only_exits, size_aim, size_bracket

__all__ = ["DEFAULT_LIMITS", "DEFAULT_POLICY", "RESEARCH_LIMITS", "STARTING_CASH", "Input", "open_simulated", "step"]

STARTING_CASH = Decimal(100_000)

# Several sessions are the bars of one period, whose orders share the cash.
Input = Proposal | Session | tuple[Session, ...] | Delisting


def open_simulated(
    account_id: str,
    currency: str,
    clock: datetime,
    *,
    cash: Decimal = STARTING_CASH,
    limits: Limits = DEFAULT_LIMITS,
    policy: Policy = DEFAULT_POLICY,
) -> AccountOpened:
    return AccountOpened(
        account_id=account_id, broker="sim", currency=currency, cash=cash, clock=clock, limits=limits, policy=policy
    )


def step(account: Account, limits: Limits, policy: Policy, given: Input) -> list[Event]:
    match given:
        case Proposal():
            cancelled = _replace_earlier(account, given)
            return [*cancelled, _judge(reduce(evolve, cancelled, account), limits, policy, given)]
        case Delisting():
            return close_out(account, policy, given)
        case Session():
            return trade_sessions(account, limits, policy, (given,))
        case _:
            return trade_sessions(account, limits, policy, given)


def _replace_earlier(account: Account, proposal: Proposal) -> list[Event]:
    """Of two decisions on a weight before one open, the later wins, even if it is Hold."""
    symbol = proposal.instrument.symbol
    earlier = account.working.get(symbol)
    if earlier is None or earlier.aim is None or risk.may_have_traded(earlier, proposal):
        return []
    if earlier.expires_at <= proposal.last_close_at:
        code, message = "no_bar", "The session after the decision had no bar by the time of the next decision."
    else:
        code, message = "replaced", f"A later decision on {symbol} came before the open."
    return [OrderCancelled(order_id=earlier.order_id, symbol=symbol, code=code, message=message)]


def _judge(account: Account, limits: Limits, policy: Policy, proposal: Proposal) -> Event:
    symbol = proposal.instrument.symbol
    aim = None if policy.kind == "bracket" else aim_of(proposal.decision, policy)
    if idle := _nothing_to_do(account, policy, proposal, aim):
        code, message = idle
        return OrderSkipped(
            run_id=proposal.run_id, account_id=account.account_id, symbol=symbol, code=code, message=message
        )
    missing = risk.missing_input(proposal, policy, is_exit=aim is not None and only_exits(aim))
    if missing or proposal.last_bar is None:
        return _refuse(account, proposal, missing, None)
    if aim:
        order = size_aim(account, policy, proposal.instrument, aim, proposal.last_bar.close)
    else:
        order = size_bracket(account, policy, proposal, proposal.last_bar.close)
    if broken := risk.broken_rules(order, proposal, account, limits):
        return _refuse(account, proposal, broken, order.quantity)
    return _approve(account, policy, proposal, order)


def _nothing_to_do(account: Account, policy: Policy, proposal: Proposal, aim: Aim | None) -> tuple[str, str] | None:
    decision, symbol = proposal.decision, proposal.instrument.symbol
    if decision.rating == "Hold" and aim is None:
        return "hold", "Hold asks for no order."
    if aim and only_exits(aim) and account.order_in(symbol) is None:
        return "nothing_held", f"The account holds no {symbol} to sell."
    if policy.kind == "bracket" and is_short(decision):
        if symbol in account.holdings:
            return "bracket_decides", f"The open trade in {symbol} ends at its stop, target or horizon."
        if not policy.shorts:
            return "nothing_held", f"The account is long only and holds no {symbol} to sell."
    return None


def _order_id(account: Account, proposal: Proposal) -> str:
    """One decision has one order id on an account, which is what makes a second order impossible."""
    return derive_id(account.account_id, proposal.run_id, proposal.instrument.symbol).hex[:24]


def _refuse(account: Account, proposal: Proposal, refusals: list[Refusal], quantity: Decimal | None) -> OrderRefused:
    return OrderRefused(
        order_id=_order_id(account, proposal),
        run_id=proposal.run_id,
        account_id=account.account_id,
        instrument=proposal.instrument,
        quantity=quantity,
        refusals=tuple(refusals),
    )


def _approve(account: Account, policy: Policy, proposal: Proposal, order: Sized) -> OrderApproved:
    return OrderApproved(
        order_id=_order_id(account, proposal),
        run_id=proposal.run_id,
        account_id=account.account_id,
        instrument=proposal.instrument,
        quantity=order.quantity,
        price=order.price,
        entry=order.entry,
        stop=order.stop,
        target=order.target,
        horizon=None if order.aim else proposal.decision.horizon or policy.default_horizon,
        reserved=order.cost,
        decided_at=max(account.clock, proposal.as_of or account.clock),
        expires_at=proposal.next_close_at,
        aim=order.aim,
    )
