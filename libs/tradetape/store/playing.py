"""Playing stored bars on a simulated account, and telling a run what an account holds.

Each symbol keeps its own place, so one whose bars are late neither loses them nor keeps another's stop unchecked.
"""

from collections import defaultdict
from datetime import datetime, timedelta

from tradetape.events import Event
from tradetape.events.accounts import OrderFilled
from tradetape.events.data import Need
from tradetape.events.market import Dividend, Kind, Split
from tradetape.store import accounts, market
from tradetape.store.log import Log
from tradetape.strategies.holdings import Action, Held, Portfolio
from tradetape.trading.account import Account, evolve
from tradetape.trading.fills import Session, sessions
from tradetape.trading.step import step

# Reaches the bar before a symbol's place, which marks where corporate actions start to count.
LOOK_BACK = timedelta(days=30)
# Orders at one open share the cash, so on the wall clock a period waits this long for its other bars.
LATE_BARS = timedelta(hours=1)


async def play(log: Log, account: Account, until: datetime) -> tuple[Account, list[Event]]:
    """The account after the bars that closed by `until`, and the facts that take it there. Nothing is recorded."""
    facts: list[Event] = []
    for together in [] if account.is_outside else await _periods_ahead(log, account, until):
        for fact in step(account, account.limits, account.policy, together):
            account = evolve(account, fact)
            facts.append(fact)
        if not (account.working or account.holdings):
            break
    return account, facts


async def portfolio(log: Log, account_id: str, as_of: datetime, days: int) -> Portfolio:
    """What a run at `as_of` is told that the account holds, with its fills of the last so many days.

    An account whose clock is later than `as_of` is told as it is now: check that before a past run reads it.
    """
    account, facts = await play(log, await accounts.get(log, account_id), as_of)
    fills = await accounts.fills(log, account_id, as_of - timedelta(days=days))
    fills += [fact for fact in facts if isinstance(fact, OrderFilled)]
    return Portfolio(
        cash=account.cash,
        holdings=tuple(
            Held(symbol=symbol, quantity=held.quantity, entry_price=held.entry_price, mark=held.mark)
            for symbol, held in sorted(account.holdings.items())
        ),
        actions=tuple(Action(at=f.at, symbol=f.symbol, quantity=f.quantity, price=f.price) for f in fills),
    )


def needs_of(account: Account, until: datetime) -> tuple[Need, ...]:
    """The data that would take each open symbol to `until`."""
    kinds: tuple[Kind, ...] = ("bars", "actions")
    days = {symbol: (until - place).days + 2 for symbol, place in places(account).items() if place < until}
    return tuple(Need(symbol=symbol, kind=kind, days=days[symbol]) for symbol in sorted(days) for kind in kinds)


def places(account: Account) -> dict[str, datetime]:
    """How far each open symbol has been played."""
    waiting = {symbol: order.decided_at for symbol, order in account.working.items()}
    return waiting | {symbol: held.marked_at for symbol, held in account.holdings.items()}


async def _periods_ahead(log: Log, account: Account, until: datetime) -> list[tuple[Session, ...]]:
    periods: defaultdict[datetime, list[Session]] = defaultdict(list)
    reach = until
    for symbol, place in places(account).items():
        ahead = await _sessions_ahead(log, symbol, place, until)
        reach = min(reach, ahead[-1].bar.known_at if ahead else place)
        for session in ahead:
            periods[session.bar.known_at].append(session)
    if account.pace == "manual" or not account.working:
        reach = until
    elif account.pace == "wall":
        reach = max(reach, until - LATE_BARS)
    return [tuple(periods[close]) for close in sorted(periods) if close <= reach]


async def _sessions_ahead(log: Log, symbol: str, place: datetime, until: datetime) -> list[Session]:
    bars = await market.bars(log, symbol, until, place - LOOK_BACK)
    if (passed := sum(bar.known_at <= place for bar in bars)) == len(bars):
        return []
    known = await market.known(log, symbol, "actions", until)
    return sessions(symbol, bars[max(passed - 1, 0) :], [each for each in known if isinstance(each, Split | Dividend)])
