"""The risk gate: the only way from a decision to an order."""

from datetime import timedelta

from msgspec.structs import replace

from tradetape.errors import BadInput
from tradetape.events import Event, Recorded
from tradetape.events.accounts import OrderRefused, Refusal
from tradetape.events.runs import DecisionProposed
from tradetape.market import calendars
from tradetape.market.markets import market_of
from tradetape.runtime import Service
from tradetape.store import Log, accounts, market
from tradetape.store.consumer import reactor
from tradetape.trading.account import evolve
from tradetape.trading.sizing import Proposal
from tradetape.trading.step import open_simulated, step

# Far enough back to tell a stale price from none.
PRICE_WINDOW = timedelta(days=30)


async def serve(service: Service) -> None:
    calendars.warm_up()
    await service.consume(reactor("risk", [DecisionProposed], judge))


async def judge(log: Log, recorded: Recorded, account_id: str | None = None) -> None:
    """Judge a decision on the named account, or on a fresh one of its own."""
    proposed = recorded.decode_as(DecisionProposed)
    if not proposed.trade:
        return
    instrument = proposed.instrument
    account_id = account_id or f"sim-{proposed.run_id}"
    account, version = await accounts.load(log, account_id)
    facts: list[Event] = []
    if account is None:
        facts.append(open_simulated(account_id, instrument.currency, proposed.as_of))
        account = evolve(None, facts[0])

    # The account's clock, not the wall's: a past decision is judged as it would have been then.
    now = max(account.clock, proposed.as_of)
    bars = await market.bars(log, instrument.symbol, now, now - PRICE_WINDOW)
    undatable = None
    try:
        calendar = calendars.calendar_of(market_of(instrument))
        last_close_at, next_close_at = calendar.last_closed(now).closes_at, calendar.next_to_open(now).closes_at
    except BadInput as error:
        # The market has gone from markets.toml since the run. Raising would hold up every later decision.
        undatable = Refusal(code=error.code, message=error.message, observed=None, limit=None)
        bars, last_close_at, next_close_at = [], now, now
    proposal = Proposal(
        run_id=proposed.run_id,
        instrument=instrument,
        decision=proposed.decision,
        last_bar=bars[-1] if bars else None,
        last_close_at=last_close_at,
        next_close_at=next_close_at,
        as_of=now,
    )
    facts += step(account, account.limits, account.policy, proposal)
    if undatable:
        facts = [replace(fact, refusals=(undatable,)) if isinstance(fact, OrderRefused) else fact for fact in facts]
    await accounts.record(log, account_id, version, facts, run_id=proposed.run_id, cause=recorded, before=account)
