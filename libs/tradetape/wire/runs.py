"""Commands and answers about runs."""

from typing import Annotated

from msgspec import Meta, Struct

from tradetape.events.calls import CallKey
from tradetape.views.runs import RunView

MAX_SYMBOLS = 100
Word = Annotated[str, Meta(max_length=200)]


class RunCommand(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Starts one run for each symbol. `strategy_toml`, a whole strategy file, wins over `strategy`."""

    symbols: Annotated[tuple[Word, ...], Meta(min_length=1, max_length=MAX_SYMBOLS)]
    date: Word | None = None
    strategy: Word = "committee"
    strategy_toml: Annotated[str, Meta(max_length=500_000)] | None = None
    model: Word | None = None
    deep_model: Word | None = None
    analysts: Annotated[tuple[Word, ...], Meta(max_length=64)] | None = None
    rounds: int | None = None
    trade: bool = False


class Submitted(Struct, frozen=True, kw_only=True):
    runs: tuple[RunView, ...]


class Report(Struct, frozen=True, kw_only=True):
    agent: str
    title: str
    round: int
    text: str


class LiveText(Struct, frozen=True, kw_only=True):
    """Part of a reply that is being written. A new attempt starts again, and the completed call replaces it."""

    call: CallKey
    attempt: int
    # Counts this attempt's parts from 0, so that a reader can drop those that it already has.
    sequence: int
    text: str
    reasoning: str
