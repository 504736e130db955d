"""The one account rule. Whatever happens to an account is `step` of a proposal or of a session."""

from datetime import datetime
from decimal import Decimal

from tradetape.events import Event, derive_id
from tradetape.events.accounts import AccountOpened, Limits, OrderApproved, OrderRefused, OrderSkipped, Policy, Refusal
from tradetape.trading import risk
from tradetape.trading.account import Account
from tradetape.trading.fills import Session, trade_session
from tradetape.trading.sizing import Proposal, size

STARTING_CASH = Decimal(100_000)
DEFAULT_LIMITS = Limits(
    max_order_notional=Decimal(25_000), max_risk_fraction=Decimal("0.025"), max_entry_drift_fraction=Decimal("0.05")
)
DEFAULT_POLICY = Policy(order_notional=Decimal(10_000), default_horizon=20, fee_bps=Decimal(1), slippage_bps=Decimal(2))


def open_simulated(account_id: str, currency: str, clock: datetime) -> AccountOpened:
    return AccountOpened(
        account_id=account_id,
        broker="sim",
        currency=currency,
        cash=STARTING_CASH,
        clock=clock,
        limits=DEFAULT_LIMITS,
        policy=DEFAULT_POLICY,
    )


def step(account: Account, limits: Limits, policy: Policy, given: Proposal | Session) -> list[Event]:
    if isinstance(given, Session):
        return trade_session(account, policy, given)
    return [_judge(account, limits, policy, given)]


def _judge(account: Account, limits: Limits, policy: Policy, proposal: Proposal) -> Event:
    decision, symbol = proposal.decision, proposal.instrument.symbol
    # One decision has one order id on an account, which is what makes a second order impossible.
    order_id = derive_id(account.account_id, proposal.run_id, symbol).hex[:24]

    def skip(code: str, message: str) -> OrderSkipped:
        return OrderSkipped(
            run_id=proposal.run_id, account_id=account.account_id, symbol=symbol, code=code, message=message
        )

    def refuse(refusals: list[Refusal], quantity: Decimal | None) -> OrderRefused:
        return OrderRefused(
            order_id=order_id,
            run_id=proposal.run_id,
            account_id=account.account_id,
            instrument=proposal.instrument,
            quantity=quantity,
            refusals=tuple(refusals),
        )

    if decision.rating == "Hold":
        return skip("hold", "Hold asks for no order.")
    if decision.rating in ("Underweight", "Sell"):
        if symbol in account.holdings:
            return skip("bracket_decides", f"The open trade in {symbol} ends at its stop, target or horizon.")
        return skip("nothing_held", f"The account is long only and holds no {symbol} to sell.")
    missing = risk.missing_input(proposal)
    if missing or not (proposal.last_bar and decision.stop and decision.target):
        return refuse(missing, None)
    order = size(proposal, policy, proposal.last_bar.close, decision.stop, decision.target)
    if broken := risk.broken_rules(order, proposal, account, limits):
        return refuse(broken, order.quantity)
    return OrderApproved(
        order_id=order_id,
        run_id=proposal.run_id,
        account_id=account.account_id,
        instrument=proposal.instrument,
        quantity=order.quantity,
        price=order.price,
        entry=order.entry,
        stop=order.stop,
        target=order.target,
        horizon=decision.horizon or policy.default_horizon,
        reserved=order.cost,
        decided_at=account.clock,
        expires_at=proposal.next_close_at,
    )
