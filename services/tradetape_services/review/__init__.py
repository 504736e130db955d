"""Review judges each closed trade against its plan and its market."""

from tradetape.events import Draft, Recorded, derive_id
from tradetape.events.accounts import TradeClosed, review_stream
from tradetape.market.markets import market_of
from tradetape.runtime import Service
from tradetape.store import Log, market
from tradetape.store.consumer import reactor
from tradetape.trading.review import review


async def serve(service: Service) -> None:
    await service.consume(reactor("review", [TradeClosed], review_trade))


async def review_trade(log: Log, recorded: Recorded) -> None:
    trade = recorded.decode_as(TradeClosed)
    home = market_of(trade.instrument)
    # An exit at the open is measured by that day's bar, which is known only at its close.
    bars = await market.bars(log, home.benchmark, home.end_of(home.day_of(trade.closed_at)), trade.opened_at)
    draft = Draft(
        review_stream(trade.order_id),
        review(trade, home.benchmark, bars),
        derive_id(trade.order_id, "review"),
        correlation_id=trade.run_id,
        causation_id=recorded.event_id,
        effective_at=trade.closed_at,
    )
    await log.append(draft)
