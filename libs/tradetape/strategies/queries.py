"""What a block can ask to read, and what it gets. Runs store both, so no field or default may change."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from tradetape.events.data import DataState

BriefName = Literal[
    "identity", "market", "levels", "sentiment", "news", "fundamentals", "quote", "valuation", "holdings"
]


class BriefBlock(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, tag="brief"):
    """Point-in-time data, rendered by code. `days` and `limit` bound the news, or the trades, that it quotes."""

    brief: BriefName
    days: Annotated[int, Meta(ge=1, le=90)] = 7
    limit: Annotated[int, Meta(ge=1, le=100)] = 12


class Brief(Struct, frozen=True, kw_only=True):
    """Data as an agent reads it. Unless the state is "ok", the text says what is missing and why."""

    title: str
    state: DataState
    text: str
