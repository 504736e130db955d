"""Execution on simulated accounts: it plays stored bars until the trade closes or the data ends.

Fills commit with the consumer's checkpoint, so each happens exactly once whatever crashes.
"""

from datetime import timedelta

from tradetape.events import Event, Recorded
from tradetape.events.accounts import AccountWaiting, OrderApproved
from tradetape.events.data import DataIngested
from tradetape.events.market import Dividend, Split
from tradetape.runtime import Service
from tradetape.store import Log, accounts, market
from tradetape.store.consumer import reactor
from tradetape.trading.account import Account, evolve
from tradetape.trading.fills import Session, sessions
from tradetape.trading.step import step

# Reaches the bar before the clock, which marks where corporate actions start to count.
LOOK_BACK = timedelta(days=30)


async def serve(service: Service) -> None:
    await service.consume(reactor("execution", [OrderApproved, DataIngested], execute))


async def execute(log: Log, recorded: Recorded) -> None:
    match fact := recorded.decode():
        case OrderApproved():
            await _play(log, fact.account_id, fact.instrument.symbol, recorded)
        case DataIngested() if "bars" in fact.counts:
            for account_id in await accounts.with_open_orders(log):
                await _play(log, account_id, fact.symbol, recorded)


async def _play(log: Log, account_id: str, symbol: str, cause: Recorded) -> None:
    account, version = await accounts.load(log, account_id)
    if account is None or (order := account.order_in(symbol)) is None:
        return
    facts: list[Event] = []
    clock = account.clock
    for session in await _sessions_ahead(log, account, symbol, cause):
        clock = session.bar.known_at
        for fact in step(account, account.limits, account.policy, session):
            account = evolve(account, fact)
            facts.append(fact)
        if account.order_in(symbol) is None:
            break
    if account.order_in(symbol) and (facts or cause.type == OrderApproved.TYPE):
        facts.append(AccountWaiting(account_id=account_id, clock=clock))
    await accounts.record(log, account_id, version, facts, run_id=order.run_id, cause=cause)


async def _sessions_ahead(log: Log, account: Account, symbol: str, cause: Recorded) -> list[Session]:
    # A simulated clock never passes the real one, whatever dates an imported file holds.
    now = cause.recorded_at
    bars = await market.bars(log, symbol, now, account.clock - LOOK_BACK)
    passed = sum(bar.known_at <= account.clock for bar in bars)
    actions = [each for each in await market.known(log, symbol, "actions", now) if isinstance(each, Split | Dividend)]
    return sessions(symbol, bars[max(passed - 1, 0) :], actions)
