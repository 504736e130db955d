"""Answers about verdicts. Importing this loads numpy, so the client does that late."""

from msgspec import Struct

from tradetape.checks.writing import Writing
from tradetape.evaluation.comparing import Comparison


class GridComparison(Struct, frozen=True, kw_only=True):
    """Two arms on the cells that both decided: what they earned, and what their agents wrote."""

    returns: Comparison
    writing: Writing
    warnings: tuple[str, ...]
