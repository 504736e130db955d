"""Judging a closed trade against its plan and against the market over the same days."""

from collections.abc import Sequence

from tradetape.events.accounts import TradeClosed, TradeReviewed
from tradetape.events.market import Bar

_ENDINGS = {"stop": "Stopped out", "target": "Reached its target", "horizon": "Closed at its horizon"}


def review(trade: TradeClosed, benchmark: str, benchmark_bars: Sequence[Bar]) -> TradeReviewed:
    entry = trade.entry_price
    planned_risk = trade.planned_entry - trade.stop
    net_return = float(trade.profit / (trade.quantity * entry))
    market_return = _market_return(trade, benchmark_bars)

    summary = f"{_ENDINGS[trade.exit]} on bar {trade.bars_held} of {trade.horizon}: {net_return:+.2%} after costs"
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
        planned_reward_to_risk=float((trade.target - trade.planned_entry) / planned_risk),
        r_multiple=float(trade.profit / (trade.quantity * planned_risk)),
        entry_slippage=float(entry / trade.planned_entry - 1),
        best_excursion=float(trade.highest / entry - 1),
        worst_excursion=float(trade.lowest / entry - 1),
        benchmark=benchmark,
        market_return=market_return,
        excess_return=None if market_return is None else net_return - market_return,
        summary=summary,
    )


def _market_return(trade: TradeClosed, bars: Sequence[Bar]) -> float | None:
    """The benchmark's price change between the trade's own two instants. Nearby days will not do."""
    prices = {bar.opened_at: bar.open for bar in bars} | {bar.known_at: bar.close for bar in bars}
    if trade.opened_at not in prices or trade.closed_at not in prices:
        return None
    return float(prices[trade.closed_at] / prices[trade.opened_at] - 1)
