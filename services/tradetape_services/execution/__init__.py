"""Execution on simulated accounts: it plays stored bars until the trade closes or the data ends.

Fills commit with the consumer's checkpoint, so each happens exactly once whatever crashes.
"""

from collections import defaultdict
from datetime import datetime, timedelta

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
    before, clock = account, account.clock
    for together in await _periods_ahead(log, account, cause):
        clock = together[0].bar.known_at
        for fact in step(account, account.limits, account.policy, together):
            account = evolve(account, fact)
            facts.append(fact)
        if not (account.working or account.holdings):
            break
    if (account.working or account.holdings) and (facts or cause.type == OrderApproved.TYPE):
        facts.append(AccountWaiting(account_id=account_id, clock=clock))
    await accounts.record(log, account_id, version, facts, run_id=order.run_id, cause=cause, before=before)


async def _periods_ahead(log: Log, account: Account, cause: Recorded) -> list[tuple[Session, ...]]:
    """The bars after the clock, period by period, as far as every open symbol has them.

    The account has one clock. Running ahead on one symbol's bars would skip the others' when they come.
    """
    ahead = [await _sessions_ahead(log, account, symbol, cause) for symbol in account.working | account.holdings]
    reach = min(each[-1].bar.known_at if each else account.clock for each in ahead)
    periods: defaultdict[datetime, list[Session]] = defaultdict(list)
    for each in ahead:
        for session in each:
            periods[session.bar.known_at].append(session)
    return [tuple(periods[close]) for close in sorted(periods) if close <= reach]


async def _sessions_ahead(log: Log, account: Account, symbol: str, cause: Recorded) -> list[Session]:
    # A simulated clock never passes the real one, whatever dates an imported file holds.
    now = cause.recorded_at
    bars = await market.bars(log, symbol, now, account.clock - LOOK_BACK)
    passed = sum(bar.known_at <= account.clock for bar in bars)
    actions = [each for each in await market.known(log, symbol, "actions", now) if isinstance(each, Split | Dividend)]
    return sessions(symbol, bars[max(passed - 1, 0) :], actions)
