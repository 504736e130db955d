"""Briefs: the data that agents read, with every figure computed by code."""

from collections.abc import Callable

from tradetape.strategies.briefs.fundamentals import fundamentals, ratios
from tradetape.strategies.briefs.news import news, sentiment
from tradetape.strategies.briefs.prices import identity, levels, market, quote
from tradetape.strategies.briefs.snapshot import Snapshot
from tradetape.strategies.queries import Brief, BriefBlock, BriefName

__all__ = ["Snapshot", "render"]

_RENDERERS: dict[BriefName, Callable[[Snapshot, BriefBlock], Brief]] = {
    "identity": identity,
    "market": market,
    "levels": levels,
    "sentiment": sentiment,
    "news": news,
    "fundamentals": fundamentals,
    "quote": quote,
    "valuation": ratios,
}


def render(query: BriefBlock, snapshot: Snapshot) -> Brief:
    return _RENDERERS[query.brief](snapshot, query)
