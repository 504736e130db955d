"""The shape of a strategy: a graph of typed blocks, prompts included.

Every run stores its whole graph, and replay reads it back with these types. A field may be added with a
default that is true of old graphs; none may be renamed, and no default may change.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from tradetape.events.runs import Agent
from tradetape.strategies.queries import BriefBlock

MAX_ROUNDS = 5
MAX_TOOL_ROUNDS = 10
# The instruments of one run.
MAX_PORTFOLIO = 40
# The block that a blind run adds, to ask the model which company it has been reading about.
PROBE = "probe"

Name = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_-]{0,39}$")]
Title = Annotated[str, Meta(min_length=1, max_length=60)]
Text = Annotated[str, Meta(min_length=1, max_length=20_000)]
Tier = Literal["quick", "deep"]
Output = Literal["report", "view", "plan"]
ToolName = Literal["price_history", "search_news", "statements"]


class _Part(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Defaults are omitted so that a new optional field changes no old fingerprint."""


class _Speaking(_Part, frozen=True, kw_only=True):
    stage: Name
    # A block abstains when none of its `inputs` has anything to say. `context` alone is not enough.
    inputs: Annotated[tuple[Name, ...], Meta(min_length=1)]
    context: tuple[Name, ...] = ()
    model: Tier = "quick"


class AgentBlock(_Speaking, frozen=True, kw_only=True, tag="agent"):
    title: Title
    prompt: Text
    output: Output = "report"
    # After this many rounds of calling its tools, the agent must answer with what it has.
    tools: tuple[ToolName, ...] = ()
    tool_rounds: Annotated[int, Meta(ge=1, le=MAX_TOOL_ROUNDS)] = 3


class Side(_Part, frozen=True, kw_only=True):
    title: Title
    prompt: Text


class DebateBlock(_Speaking, frozen=True, kw_only=True, tag="debate"):
    """All sides speak at once. In each further round they read the debate so far, and get `rebuttal`."""

    sides: Annotated[dict[Name, Side], Meta(min_length=2, max_length=8)]
    rebuttal: Text
    rounds: Annotated[int, Meta(ge=1, le=MAX_ROUNDS)] = 1


class DecisionBlock(_Speaking, frozen=True, kw_only=True, tag="decision"):
    """The agent whose answer is the run's decision: a plan for one instrument, or weights for a portfolio of many."""

    title: Title
    prompt: Text
    output: Literal["plan", "portfolio"] = "plan"


Block = BriefBlock | AgentBlock | DebateBlock | DecisionBlock


class Options(_Part, frozen=True, kw_only=True):
    """The blocks that `--analysts` chooses among, and the debate that `--rounds` sets."""

    analysts: tuple[Name, ...] = ()
    rounds: Name | None = None
    # When a backtest asks on each of its dates: at the end of the day, or just before its open.
    backtest_at: Literal["end", "open"] = "end"


class Strategy(_Part, frozen=True, kw_only=True):
    format: Literal[1]
    name: Name
    description: Text
    # Follows the instrument's identity in every system message.
    charter: Text
    # Sent once after an unreadable answer, with `{problem}` replaced by what was wrong.
    repair: Text
    blocks: Annotated[dict[Name, Block], Meta(max_length=64)]
    options: Options = Options()
    # Names, dates and price levels are masked in all that the agents read.
    blind: bool = False

    @property
    def decider(self) -> str:
        return next(name for name, block in self.blocks.items() if isinstance(block, DecisionBlock))

    @property
    def is_portfolio(self) -> bool:
        """Whether one run takes all the instruments."""
        return any(isinstance(block, DecisionBlock) and block.output == "portfolio" for block in self.blocks.values())

    @property
    def holdings_days(self) -> int:
        """How many days of its own trades it reads with its holdings, or 0 if it reads neither."""
        briefs = [block for block in self.blocks.values() if isinstance(block, BriefBlock)]
        return max((block.days for block in briefs if block.brief == "holdings"), default=0)

    def agents(self) -> tuple[Agent, ...]:
        found = []
        for name, block in self.blocks.items():
            if isinstance(block, DebateBlock):
                found += [
                    Agent(name=side, title=spec.title, stage=block.stage, tier=block.model, rounds=block.rounds)
                    for side, spec in block.sides.items()
                ]
            elif not isinstance(block, BriefBlock):
                found.append(Agent(name=name, title=block.title, stage=block.stage, tier=block.model))
        return tuple(found)

    def block_of(self, agent: str) -> str:
        return next(name for name, block in self.blocks.items() if agent in speakers(name, block))

    def from_on(self, agent: str) -> set[str]:
        """An agent, and every agent of the blocks that read it, directly or not."""
        reached = {self.block_of(agent)}
        while more := {name for name, block in self.blocks.items() if reached & set(sources(block))} - reached:
            reached |= more
        later = reached - {self.block_of(agent)}
        return {agent, *(each for name in later for each in speakers(name, self.blocks[name]))}


def speakers(name: str, block: Block) -> tuple[str, ...]:
    """The agents of a block."""
    if isinstance(block, BriefBlock):
        return ()
    return tuple(block.sides) if isinstance(block, DebateBlock) else (name,)


def sources(block: Block) -> tuple[str, ...]:
    """The blocks that must finish before this one starts."""
    return () if isinstance(block, BriefBlock) else (*block.inputs, *block.context)
