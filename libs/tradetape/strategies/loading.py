"""From a preset's name or a TOML text to a checked strategy, with a run's options applied."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.resources import files

import msgspec
from msgspec.structs import replace

from tradetape.errors import BadInput
from tradetape.strategies.graph import MAX_ROUNDS, Block, DebateBlock, DecisionBlock, Strategy, sources
from tradetape.strategies.queries import BriefBlock

# The interpreter reads this brief itself, for the opening of every prompt.
IDENTITY_BLOCK = "identity"


@cache
def presets() -> dict[str, str]:
    """Each built-in strategy's TOML, by name."""
    folder = files("tradetape.strategies") / "presets"
    found = {file.name.removesuffix(".toml"): file.read_text("utf-8") for file in folder.iterdir()}
    return dict(sorted(found.items()))


def preset_text(name: str) -> str:
    if text := presets().get(name.lower()):
        return text
    known = ", ".join(presets())
    raise BadInput("unknown_strategy", f"There is no strategy {name!r}; use one of {known}, or a .toml file.")


def parse(text: str) -> Strategy:
    try:
        strategy = msgspec.toml.decode(text, type=Strategy)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _invalid(str(error)) from None
    _check(strategy)
    return strategy


def configure(strategy: Strategy, analysts: Sequence[str] | None, rounds: int | None) -> Strategy:
    """The graph that a run will really execute. It is stored whole, so replay needs no options."""
    blocks = dict(strategy.blocks)
    if rounds is not None:
        name = strategy.options.rounds or ""
        if not isinstance(debate := blocks.get(name), DebateBlock):
            raise BadInput("bad_rounds", f"The strategy {strategy.name} has no debate; leave out --rounds.")
        if not 1 <= rounds <= MAX_ROUNDS:
            raise BadInput("bad_rounds", f"--rounds is {rounds}; use 1 to {MAX_ROUNDS}.")
        blocks[name] = replace(debate, rounds=rounds)
    if analysts is not None:
        offered = strategy.options.analysts
        chosen = {name.strip().lower() for name in analysts}
        unknown = sorted(chosen - set(offered))
        if unknown or not chosen:
            cause = f"has no analyst {unknown[0]!r}" if unknown else "needs an analyst"
            remedy = f"choose from {', '.join(offered)}" if offered else "leave out --analysts"
            raise BadInput("unknown_analyst", f"The strategy {strategy.name} {cause}; {remedy}.")
        blocks = _without(blocks, set(offered) - chosen, strategy.decider)
    return replace(strategy, blocks=blocks)


def _without(blocks: dict[str, Block], dropped: set[str], decider: str) -> dict[str, Block]:
    """Drop some blocks, then those that had no other input, then those that nobody reads any more."""
    kept: dict[str, Block] = {}
    for name in in_order(blocks):
        block = blocks[name]
        if not isinstance(block, BriefBlock):
            inputs = tuple(source for source in block.inputs if source in kept)
            if not inputs:
                continue
            block = replace(block, inputs=inputs, context=tuple(c for c in block.context if c in kept))
        if name not in dropped:
            kept[name] = block
    if decider not in kept:
        raise BadInput("no_inputs", "That choice leaves the decision with nothing to read; keep more analysts.")
    needed = _upstream(kept, decider)
    return {name: kept[name] for name in blocks if name in needed}


def in_order(blocks: dict[str, Block]) -> list[str]:
    """Names with every block after its sources."""
    return list(TopologicalSorter({name: sources(block) for name, block in blocks.items()}).static_order())


def _upstream(blocks: dict[str, Block], name: str) -> set[str]:
    found, unvisited = {name}, [name]
    while unvisited:
        new = set(sources(blocks[unvisited.pop()])) - found
        found |= new
        unvisited += new
    return found


def _check(strategy: Strategy) -> None:
    blocks = strategy.blocks
    if (count := sum(isinstance(block, DecisionBlock) for block in blocks.values())) != 1:
        raise _invalid(f"it needs exactly one block of type decision, and has {count}")
    readers = {f"blocks.{name}": sources(block) for name, block in blocks.items()}
    readers["options"] = (*strategy.options.analysts, *filter(None, [strategy.options.rounds]))
    for reader, names in readers.items():
        if unknown := [name for name in names if name not in blocks]:
            raise _invalid(f"{reader} names {unknown[0]!r}, which is no block")
    sides = [side for block in blocks.values() if isinstance(block, DebateBlock) for side in block.sides]
    if twice := [name for name, uses in Counter([IDENTITY_BLOCK, *blocks, *sides]).items() if uses > 1]:
        raise _invalid(f"the name {twice[0]!r} is already in use")
    try:
        in_order(blocks)
    except CycleError as error:
        raise _invalid(f"blocks wait for each other: {' -> '.join(error.args[1])}") from None
    if unread := [name for name in blocks if name not in _upstream(blocks, strategy.decider)]:
        raise _invalid(f"nothing leads from blocks.{unread[0]} to the decision")


def _invalid(cause: str) -> BadInput:
    remedy = "compare it with `tradetape strategies show committee`"
    return BadInput("invalid_strategy", f"The strategy is not valid: {cause}; {remedy}.")
