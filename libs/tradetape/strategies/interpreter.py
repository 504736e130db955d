"""The interpreter: it starts each block as soon as its inputs are ready, and returns the decision.

It touches the world only through a `Door`. With the gateway behind the door this is a run; with the
recording behind it, a replay. It keeps no state, so starting it again resumes a run: the door answers
from the record whatever has been asked before.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tradetape.events.calls import CallKey, Prompt, Reply, ToolCall
from tradetape.events.instrument import Instrument
from tradetape.events.values import Decision, Failure
from tradetape.strategies import allocation, prompts
from tradetape.strategies.answers import Unreadable, conclusion_of, read_decision, read_report
from tradetape.strategies.graph import (
    AgentBlock,
    Block,
    DebateBlock,
    DecisionBlock,
    Output,
    Strategy,
    ToolName,
    sources,
)
from tradetape.strategies.identity import Identity
from tradetape.strategies.loading import in_order
from tradetape.strategies.prompts import Section
from tradetape.strategies.queries import Brief, BriefBlock
from tradetape.strategies.tools import MAX_CALLS_A_ROUND

T = TypeVar("T")
# What a run decides: one decision, or one by symbol where it has several instruments.
Decided = Decision | dict[str, Decision]


class Answer(Struct, frozen=True, kw_only=True):
    text: str
    conclusion: str
    decision: Decision | None = None
    # A portfolio's, by symbol.
    decisions: dict[str, Decision] = {}
    # Whether the agent would have called more tools, had it been allowed.
    out_of_rounds: bool = False


class RunError(Exception):
    """The run cannot reach a decision."""

    def __init__(self, failure: Failure, agent: str | None = None) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.agent = agent


class Door(Protocol):
    async def identify(self) -> Identity: ...

    async def read(self, block: str, query: BriefBlock) -> Brief: ...

    async def use(self, key: CallKey, number: int, tool: ToolCall) -> Brief:
        """The result of one of the tool calls in a reply."""

    async def call(self, key: CallKey, prompt: Prompt) -> Reply:
        """Raises RunError when no reply can be had."""

    async def concluded(self, agent: str, iteration: int, prompt: Prompt, answer: Answer) -> None: ...

    async def abstained(self, agent: str, cause: str) -> None: ...


async def deliberate(strategy: Strategy, door: Door) -> Decided:
    identity = await door.identify()
    if identity.subject is None:
        raise RunError(Failure(code="no_data", message=identity.text))
    answer = await _Deliberation(strategy, door, identity).run()
    if len(answer.decisions) > 1:
        return answer.decisions
    return identity.subject.as_traded(answer.decision or answer.decisions[identity.subject.symbol])


def by_symbol(decided: Decided, instruments: Sequence[Instrument]) -> dict[str, Decision]:
    return decided if isinstance(decided, dict) else {instruments[0].symbol: decided}


def tool_block(key: CallKey, number: int) -> str:
    """The name under which a tool's result is recorded."""
    return f"{key}/{number}"


class _Deliberation:
    def __init__(self, strategy: Strategy, door: Door, identity: Identity) -> None:
        self._strategy = strategy
        self._door = door
        self._identity = identity
        self._outputs: dict[str, asyncio.Task[list[Section]]] = {}
        self._decision: Answer | None = None

    async def run(self) -> Answer:
        for name in in_order(self._strategy.blocks):
            self._outputs[name] = asyncio.create_task(self._block(name, self._strategy.blocks[name]))
        await _all(self._outputs.values())
        if self._decision is None:
            message = "Every analyst abstained for want of data; import some, or choose other analysts."
            raise RunError(Failure(code="no_evidence", message=message))
        return self._decision

    async def _block(self, name: str, block: Block) -> list[Section]:
        if isinstance(block, BriefBlock):
            return [_section(await self._door.read(name, block))]

        given = {source: await self._outputs[source] for source in sources(block)}
        evidence = [section for source in block.inputs for section in given[source]]
        if not any(section.has_content for section in evidence):
            return await self._abstain(name, block, evidence)
        sections = [section for output in given.values() for section in output]
        if isinstance(block, DebateBlock):
            return await self._debate(block, sections)

        if isinstance(block, DecisionBlock):
            answer = self._decision = await self._decide(name, block, sections)
        else:
            prompt = self._compose(sections, block.prompt, block.output, *block.tools)
            read = partial(_read, block.output)
            answer = await self._speak(CallKey(agent=name), prompt, read, block.tool_rounds * bool(block.tools))
        return [Section(tag="report", title=block.title, text=answer.text)]

    async def _decide(self, name: str, block: DecisionBlock, sections: Sequence[Section]) -> Answer:
        prompt = self._compose(sections, block.prompt, "plan")
        if block.output == "plan":
            return await self._speak(CallKey(agent=name), prompt, partial(_read, "plan"))
        symbols = [subject.symbol for subject in self._identity.subjects]
        prompt = replace(prompt, schema=allocation.schema(symbols))
        return await self._speak(CallKey(agent=name), prompt, partial(_read_allocation, symbols))

    async def _abstain(
        self, name: str, block: AgentBlock | DebateBlock | DecisionBlock, evidence: Sequence[Section]
    ) -> list[Section]:
        cause = " ".join(each.text for each in evidence if each.tag == "data") or "Every input abstained."
        speakers = block.sides if isinstance(block, DebateBlock) else {name: block}
        for agent in speakers:
            await self._door.abstained(agent, cause)
        text = f"Abstained; this is missing evidence, not a neutral view. {cause}"
        return [Section(tag="report", title=s.title, text=text, has_content=False) for s in speakers.values()]

    async def _debate(self, block: DebateBlock, sections: list[Section]) -> list[Section]:
        transcript: list[Section] = []
        for number in range(1, block.rounds + 1):
            seen = sections + transcript
            rebuttal = f"\n\n{block.rebuttal.strip()}" if transcript else ""
            answers = await _all(
                self._speak(
                    CallKey(agent=agent, iteration=number),
                    self._compose(seen, side.prompt.strip() + rebuttal, "report"),
                    partial(_read, "report"),
                )
                for agent, side in block.sides.items()
            )
            suffix = f", round {number}" if block.rounds > 1 else ""
            transcript += [
                Section(tag="report", title=side.title + suffix, text=answer.text)
                for side, answer in zip(block.sides.values(), answers, strict=True)
            ]
        return transcript

    async def _speak(
        self, key: CallKey, prompt: Prompt, read: Callable[[Reply], Answer], tool_rounds: int = 0
    ) -> Answer:
        reply = await self._door.call(key, prompt)
        while prompt.tools and reply.tool_calls and not reply.truncated:
            prompt = prompts.with_results(prompt, reply, await self._use_tools(key, reply.tool_calls))
            if key.turn == tool_rounds:
                prompt = prompts.without_tools(prompt)
            key = replace(key, turn=key.turn + 1)
            reply = await self._door.call(key, prompt)
        out_of_rounds = 0 < tool_rounds < key.turn
        try:
            answer = read(reply)
        except Unreadable as first:
            again = prompts.repair(self._strategy, prompt, reply.text, str(first))
            reply = await self._door.call(replace(key, turn=key.turn + 1), again)
            try:
                answer = read(reply)
            except Unreadable as second:
                raise RunError(_unreadable(key.agent, reply, second), key.agent) from None
        await self._door.concluded(key.agent, key.iteration, prompt, replace(answer, out_of_rounds=out_of_rounds))
        return answer

    async def _use_tools(self, key: CallKey, calls: Sequence[ToolCall]) -> list[Section]:
        served = await _all(self._door.use(key, n, call) for n, call in enumerate(calls[:MAX_CALLS_A_ROUND], start=1))
        # Providers want an answer to every call, so those past the limit get one too.
        refused = Section(tag="data", title="Refused", text=f"A round may have {MAX_CALLS_A_ROUND} tool calls.")
        return [*map(_section, served), *[refused] * len(calls[MAX_CALLS_A_ROUND:])]

    def _compose(self, sections: Sequence[Section], task: str, output: Output, *tools: ToolName) -> Prompt:
        return prompts.compose(self._strategy, self._identity.text, sections, task, output, tools)


def _section(brief: Brief) -> Section:
    return Section(tag="data", title=brief.title, text=brief.text, has_content=brief.state == "ok")


def _read(output: Output, reply: Reply) -> Answer:
    if output == "report":
        text = read_report(reply)
        return Answer(text=text, conclusion=conclusion_of(text))
    decision = read_decision(reply, output)
    return Answer(text=prompts.describe(decision), conclusion=conclusion_of(decision.thesis), decision=decision)


def _read_allocation(symbols: Sequence[str], reply: Reply) -> Answer:
    thesis, decisions = allocation.read_allocation(reply, symbols)
    return Answer(text=allocation.describe(thesis, decisions), conclusion=conclusion_of(thesis), decisions=decisions)


def _unreadable(agent: str, reply: Reply, problem: Unreadable) -> Failure:
    remedy = "raise --max-output-tokens or lower --effort" if reply.truncated else "try a stronger model"
    return Failure(
        code="truncated_output" if reply.truncated else "unreadable_output",
        message=f"The answer of {agent} was unreadable, also when asked again: {problem}; {remedy}.",
    )


async def _all(work: Iterable[Awaitable[T]]) -> list[T]:
    """Let everything finish, then raise the first failure in the given order.

    Calls in flight are paid for either way, and the failure that a run reports, like the calls that it
    made, must not depend on timing, or a replay could not reproduce them.
    """
    outcomes = await asyncio.gather(*work, return_exceptions=True)
    results = []
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results
