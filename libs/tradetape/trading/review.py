"""Judging a closed trade against its plan and against the market over the same days."""

from collections.abc import Sequence

from tradetape.events.accounts import Exit, TradeClosed, TradeReviewed
from tradetape.events.market import Bar

_ENDINGS: dict[Exit, str] = {
    "stop": "Stopped out",
    "target": "Reached its target",
    "horizon": "Closed at its horizon",
    "decision": "Closed by a later decision",
    "delisted": "Closed out at its delisting",
    "margin": "Closed by a margin call",
}


def review(trade: TradeClosed, benchmark: str, benchmark_bars: Sequence[Bar]) -> TradeReviewed:
    entry = trade.entry_price
    side = 1 if trade.quantity > 0 else -1
    planned_risk = None if trade.stop is None else trade.planned_entry - trade.stop
    reward = None if trade.target is None else trade.target - trade.planned_entry
    worst, best = sorted(side * float(price / entry - 1) for price in (trade.lowest, trade.highest))
    net_return = float(trade.profit / abs(trade.quantity * entry))
    market_return = _market_return(trade, benchmark_bars)

    planned_bars = f" of {trade.horizon}" if trade.horizon else ""
    summary = f"{_ENDINGS[trade.exit]} on bar {trade.bars_held}{planned_bars}: {net_return:+.2%} after costs"
    if market_return is None:
        summary += f". The market's return is unknown, as {benchmark} has no bars for those days."
    else:
        summary += f", while {benchmark} moved {market_return:+.2%}."
    if trade.ambiguous:
        summary += " The last bar reached both the stop and the target, so the stop is assumed."

    return TradeReviewed(
        order_id=trade.order_id,
        run_id=trade.run_id,
        symbol=trade.instrument.symbol,
        exit=trade.exit,
        profit=trade.profit,
        net_return=net_return,
        planned_reward_to_risk=float(reward / planned_risk) if reward and planned_risk else None,
        r_multiple=float(trade.profit / (trade.quantity * planned_risk)) if planned_risk else None,
        entry_slippage=side * float(entry / trade.planned_entry - 1),
        best_excursion=best,
        worst_excursion=worst,
        benchmark=benchmark,
        market_return=market_return,
        excess_return=None if market_return is None else net_return - side * market_return,
        summary=summary,
    )


def _market_return(trade: TradeClosed, bars: Sequence[Bar]) -> float | None:
    """The benchmark's price change between the trade's own two instants. Nearby days will not do."""
    prices = {bar.opened_at: bar.open for bar in bars} | {bar.known_at: bar.close for bar in bars}
    if trade.opened_at not in prices or trade.closed_at not in prices:
        return None
    return float(prices[trade.closed_at] / prices[trade.opened_at] - 1)
