"""The data that each brief reads. Ingest supplies it, and the gateway loads it and nothing else."""

from tradetape.events.data import Need
from tradetape.events.market import Kind
from tradetape.strategies.graph import Strategy
from tradetape.strategies.queries import BriefBlock, BriefName

YEAR_DAYS = 366
# Attention is compared with this many earlier windows of the same length.
SENTIMENT_BASELINE_WINDOWS = 3
_EVER = 100 * YEAR_DAYS

# Actions are announced before they take effect, so they reach further back than the bars that they adjust.
_DAYS: dict[BriefName, dict[Kind, int]] = {
    "identity": {"bars": 30, "profile": _EVER},
    "market": {"bars": YEAR_DAYS, "actions": 2 * YEAR_DAYS},
    "levels": {"bars": YEAR_DAYS, "actions": 2 * YEAR_DAYS},
    "fundamentals": {"bars": 30, "actions": 4 * YEAR_DAYS, "fundamentals": 3 * YEAR_DAYS},
}


def needs_of(query: BriefBlock, symbol: str, benchmark: str) -> list[Need]:
    if query.brief in ("news", "sentiment"):
        windows = 1 + SENTIMENT_BASELINE_WINDOWS if query.brief == "sentiment" else 1
        return [Need(symbol=symbol, kind="news", days=query.days * windows)]
    found = [Need(symbol=symbol, kind=kind, days=days) for kind, days in _DAYS[query.brief].items()]
    if query.brief == "market" and benchmark != symbol:
        found += [Need(symbol=benchmark, kind=kind, days=days) for kind, days in _DAYS["market"].items()]
    return found


def needs(strategy: Strategy, symbol: str, benchmark: str) -> tuple[Need, ...]:
    """The longest window of each kind that any of the strategy's briefs reads."""
    queries = [block for block in strategy.blocks.values() if isinstance(block, BriefBlock)]
    every = [need for query in [BriefBlock(brief="identity"), *queries] for need in needs_of(query, symbol, benchmark)]
    longest = {(need.symbol, need.kind): need for need in sorted(every, key=lambda need: need.days)}
    return tuple(longest.values())
