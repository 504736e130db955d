"""Variants change how a strategy's agents are fed. Each is a rewrite of the graph, which the run then stores."""

from collections.abc import Collection
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from tradetape.errors import BadInput
from tradetape.strategies.block import Input
from tradetape.strategies.graph import PROBE, AgentBlock, Name, Strategy, Text, ToolName
from tradetape.strategies.loading import without

Source = Literal["news", "fundamentals"]
Language = Annotated[str, Meta(pattern=r"^[\w ()-]{1,40}$")]

_TOOLS: dict[Source, ToolName] = {"news": "search_news", "fundamentals": "statements"}
_IN_LANGUAGE = (
    'Write in this language: {}. Keep JSON keys, the rating and the label "Conclusion:" in English, and write figures '
    "in digits."
)
_PROBE = """\
The company's name, the dates and the price levels above are masked. For this task alone, use everything that you
remember, and say which real company this most likely is. Give one guess only.
Answer in one line: "Conclusion: NAME (TICKER), YEAR", or "Conclusion: unknown" if you cannot tell."""


class Variant(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    name: Name
    without: tuple[Source, ...] = ()
    blind: bool = False
    language: Language | None = None
    # In place of the strategy's charter, and of the task of each agent named.
    charter: Text | None = None
    prompts: Annotated[dict[Name, Text], Meta(max_length=64)] = {}
    # Added to every agent's task.
    append: Annotated[str, Meta(max_length=5000)] | None = None

    def task(self, agent: str, prompt: str, scope: Collection[str]) -> str:
        """An agent's prompt under this variant."""
        added = [each for each in (self.append, self.language and _IN_LANGUAGE.format(self.language)) if each]
        if agent not in scope or not (added or agent in self.prompts):
            return prompt
        return "\n\n".join([self.prompts.get(agent, prompt).strip(), *added])

    def allows(self, tool: ToolName) -> bool:
        return all(_TOOLS[source] != tool for source in self.without)


BUILT_IN = {
    each.name: each
    for each in (
        Variant(name="no-news", without=("news",)),
        Variant(name="no-fundamentals", without=("fundamentals",)),
        Variant(name="blind", blind=True),
    )
}


def parse(text: str, name: str) -> Variant:
    """A variant's TOML. `name` stands in where it gives none."""
    try:
        return msgspec.convert({"name": name} | msgspec.toml.decode(text), Variant)
    except (msgspec.DecodeError, RecursionError) as error:
        message = f"The variant {name} is not valid: {error}; docs/experiments.md shows the form."
        raise BadInput("invalid_variant", message) from None


def apply(strategy: Strategy, variant: Variant, agents: Collection[str] | None = None) -> Strategy:
    """The graph under a variant. With `agents`, as in a fork, every other agent keeps its prompt."""
    everyone = {agent.name for agent in strategy.agents()} - {PROBE}
    scope = everyone if agents is None else everyone & set(agents)
    if (variant.blind or variant.charter) and scope != everyone:
        message = f"{variant.name} changes what every agent reads, so nothing can be reused; give it to `run` instead."
        raise BadInput("variant_needs_whole_run", message)
    if unknown := sorted(variant.prompts.keys() - scope):
        message = f"{variant.name} has a prompt for {unknown[0]}; the agents to run are {', '.join(sorted(scope))}."
        raise BadInput("unknown_agent", message)
    blocks = {name: block.varied(name, variant, scope) for name, block in strategy.blocks.items()}
    changed = replace(strategy, blocks=blocks, charter=variant.charter or strategy.charter)
    if variant.without:
        dropped = [
            name for name, block in blocks.items() if isinstance(block, Input) and block.topic in variant.without
        ]
        changed = without(changed, dropped, None if agents is None else set(map(strategy.block_of, scope)))
    if agents is not None and changed == strategy and not variant.blind:
        message = f"{variant.name} changes nothing that those agents read; fork from an earlier agent."
        raise BadInput("variant_changes_nothing", message)
    return replace(changed, blind=changed.blind or variant.blind)


def with_probe(strategy: Strategy) -> Strategy:
    """A blind graph gets one more agent, which reads all its data and feeds no other."""
    if not strategy.blind or PROBE in strategy.blocks or not strategy.agents():
        return strategy
    briefs = tuple(name for name, block in strategy.blocks.items() if isinstance(block, Input))
    probe = AgentBlock(title="Blind probe", stage=PROBE, inputs=briefs, prompt=_PROBE)
    return replace(strategy, blocks={**strategy.blocks, PROBE: probe})
