"""The registry of kinds of block. Ours and other packages' are entry points alike, each loaded on first use."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

import msgspec

from tradetape.strategies.block import Block

GROUP = "tradetape.blocks"

_BUILT_IN = {
    "brief": "tradetape.strategies.queries:BriefBlock",
    "agent": "tradetape.strategies.kinds.agent:AgentBlock",
    "debate": "tradetape.strategies.kinds.debate:DebateBlock",
    "decision": "tradetape.strategies.kinds.decision:DecisionBlock",
    "withheld": "tradetape.strategies.kinds.absent:WithheldBlock",
}


class UnknownKind(Exception):
    """The message gives the cause."""


def names() -> list[str]:
    """Of the kinds that a strategy file may use."""
    return [name for name in dict.fromkeys([*_BUILT_IN, *_installed()]) if name != "withheld"]


def package_of(name: str) -> str:
    found = None if name in _BUILT_IN else _installed()[name].dist
    return f"{found.name} {found.version}" if found else "tradetape"


@cache
def named(name: str) -> type[Block]:
    """No package can replace a built-in kind."""
    entry = EntryPoint(name, _BUILT_IN[name], GROUP) if name in _BUILT_IN else _installed().get(name)
    if entry is None:
        raise UnknownKind(f"no kind of block {name!r} is installed")
    try:
        kind = entry.load()
    except Exception as error:
        raise UnknownKind(f"the kind {name!r} could not be loaded from {entry.value} ({error!r})") from error
    if not (isinstance(kind, type) and issubclass(kind, Block) and kind.__struct_config__.tag == name):
        raise UnknownKind(f"{entry.value} is not a Block with the tag {name!r}")
    return kind


def block_from(stored: object) -> Block:
    """A stored graph must open without the package that ran it, so a kind that is missing gets a stand-in."""
    from tradetape.strategies.kinds.absent import MissingBlock

    if isinstance(stored, Block):
        return stored
    fields = msgspec.convert(stored, dict[str, object])
    if fields.get("type") == "missing":
        return msgspec.convert(fields, MissingBlock)
    try:
        return msgspec.convert(fields, named(str(fields.get("type"))))
    except UnknownKind as error:
        return MissingBlock.standing_for(fields, str(error))
    except msgspec.ValidationError as error:
        if fields["type"] in _BUILT_IN:
            raise
        return MissingBlock.standing_for(fields, f"the installed kind {fields['type']!r} cannot read it ({error})")


@cache
def _installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=GROUP)}
