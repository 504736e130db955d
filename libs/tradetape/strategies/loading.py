"""From a preset's name or a TOML text to a checked strategy, with a run's options applied."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.resources import files

import msgspec
from msgspec.structs import replace

from tradetape.errors import BadInput
from tradetape.strategies.graph import (
    MAX_ROUNDS,
    PROBE,
    AgentBlock,
    Block,
    DebateBlock,
    DecisionBlock,
    Strategy,
    sources,
)
from tradetape.strategies.queries import BriefBlock

# The interpreter reads this brief itself, for the opening of every prompt.
IDENTITY_BLOCK = "identity"
# The last three name roles when models are chosen.
_RESERVED = (IDENTITY_BLOCK, PROBE, "all", "quick", "deep")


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
        return without(replace(strategy, blocks=blocks), set(offered) - chosen)
    return replace(strategy, blocks=blocks)


def without(strategy: Strategy, dropped: Collection[str], readers: Collection[str] | None = None) -> Strategy:
    """Keep some blocks, and whatever rests on them alone, from `readers` or from everyone.

    Blocks that nobody reads any more leave the graph.
    """
    gone, blocks = set(dropped), dict(strategy.blocks)
    for name in in_order(blocks):
        if isinstance(block := blocks[name], BriefBlock):
            continue
        if gone.issuperset(block.inputs):
            gone.add(name)
        elif readers is None or name in readers:
            inputs, context = (tuple(s for s in given if s not in gone) for given in (block.inputs, block.context))
            blocks[name] = replace(block, inputs=inputs, context=context)
    if strategy.decider in gone:
        raise BadInput("no_inputs", "That choice leaves the decision with nothing to read; keep more analysts.")
    needed = _upstream(blocks, strategy.decider)
    if PROBE in blocks:
        needed |= _upstream(blocks, PROBE)
    return replace(strategy, blocks={name: block for name, block in blocks.items() if name in needed})


def require_maskable(strategy: Strategy) -> None:
    if strategy.blind and (strategy.is_portfolio or strategy.holdings_days):
        message = f"blind masks one instrument, and {strategy.name} reads a portfolio; leave that variant out."
        raise BadInput("cannot_be_blind", message)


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
    if twice := [name for name, uses in Counter([*_RESERVED, *blocks, *sides]).items() if uses > 1]:
        raise _invalid(f"the name {twice[0]!r} is already in use")
    for name, block in blocks.items():
        if isinstance(block, AgentBlock) and block.tools and block.output != "report":
            raise _invalid(f"blocks.{name} has tools, which only an agent that writes a report can use")
    try:
        in_order(blocks)
    except CycleError as error:
        raise _invalid(f"blocks wait for each other: {' -> '.join(error.args[1])}") from None
    if unread := [name for name in blocks if name not in _upstream(blocks, strategy.decider)]:
        raise _invalid(f"nothing leads from blocks.{unread[0]} to the decision")


def _invalid(cause: str) -> BadInput:
    remedy = "compare it with `tradetape strategies show committee`"
    return BadInput("invalid_strategy", f"The strategy is not valid: {cause}; {remedy}.")
