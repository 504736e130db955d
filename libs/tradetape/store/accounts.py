"""Account streams. Risk and execution fold these themselves, and never trust a read table."""

from collections.abc import Sequence
from functools import reduce

from tradetape.events import Draft, Event, Recorded, derive_id
from tradetape.events.accounts import (
    OrderApproved,
    OrderCancelled,
    OrderFilled,
    OrderRefused,
    TradeClosed,
    account_stream,
)
from tradetape.store.log import Log
from tradetape.trading.account import Account, evolve


async def load(log: Log, account_id: str) -> tuple[Account | None, int]:
    """The account, and the version of the stream that it was folded from."""
    history = await log.stream(account_stream(account_id))
    start: Account | None = None
    return reduce(evolve, (recorded.decode() for recorded in history), start), len(history)


async def record(
    log: Log,
    account_id: str,
    version: int,
    facts: Sequence[Event],
    *,
    run_id: str,
    cause: Recorded,
    before: Account | None = None,
) -> None:
    """Append what was decided from `version`. A conflict fails the consumer's step, which decides again.

    A fact about an order or holding of `before` belongs to the run that ordered it, and any other to `run_id`.
    """
    orders = [*before.working.values(), *(held.order for held in before.holdings.values())] if before else []
    runs = {name: order.run_id for order in orders for name in (order.order_id, order.instrument.symbol)}
    drafts = [
        Draft(
            account_stream(account_id),
            fact,
            derive_id(account_id, *_identity(fact, number)),
            correlation_id=getattr(fact, "run_id", None) or runs.get(_subject(fact), run_id),
            causation_id=cause.event_id,
            effective_at=getattr(fact, "at", None),
        )
        for number, fact in enumerate(facts, start=version + 1)
    ]
    if drafts:
        await log.append(*drafts, expected_version=version)


def _subject(fact: Event) -> str:
    return str(getattr(fact, "order_id", None) or getattr(fact, "symbol", ""))


def _identity(fact: Event, stream_version: int) -> tuple[object, ...]:
    # With these ids, a second verdict on a decision or a second fill of a leg violates a unique index.
    match fact:
        case OrderApproved() | OrderRefused():
            return fact.order_id, "verdict"
        case OrderFilled():
            return fact.order_id, fact.leg
        case _:
            return (stream_version,)


async def with_open_orders(log: Log) -> list[str]:
    """The accounts that may have an order working or a holding open. None that has one is left out."""
    rows = await log.sql.fetch(
        """
        select stream from events where type = any($1) group by stream
        having count(*) filter (where type = $2) > count(*) filter (where type <> $2)
        """,
        [OrderApproved.TYPE, OrderCancelled.TYPE, TradeClosed.TYPE],
        OrderApproved.TYPE,
    )
    return [row[0].removeprefix(account_stream("")) for row in rows]
