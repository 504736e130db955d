"""The interpreter: it starts each block as soon as its inputs are ready, and returns the decision.

It touches the world only through a `Door`. With the gateway behind the door this is a run; with the
recording behind it, a replay. It keeps no state, so starting it again resumes a run: the door answers
from the record whatever has been asked before.
"""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from tradetape.events.calls import CallKey, Prompt, Reply
from tradetape.events.values import Decision, Failure
from tradetape.strategies import prompts
from tradetape.strategies.answers import Unreadable, conclusion_of, read_decision, read_report
from tradetape.strategies.graph import AgentBlock, Block, DebateBlock, DecisionBlock, Output, Strategy, sources
from tradetape.strategies.loading import IDENTITY_BLOCK, in_order
from tradetape.strategies.prompts import Section
from tradetape.strategies.queries import Brief, BriefBlock

T = TypeVar("T")


class Answer(Struct, frozen=True, kw_only=True):
    text: str
    conclusion: str
    decision: Decision | None = None


class RunError(Exception):
    """The run cannot reach a decision."""

    def __init__(self, failure: Failure, agent: str | None = None) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.agent = agent


class Door(Protocol):
    async def read(self, block: str, query: BriefBlock) -> Brief: ...

    async def call(self, key: CallKey, prompt: Prompt) -> Reply:
        """Raises RunError when no reply can be had."""

    async def concluded(self, agent: str, iteration: int, answer: Answer) -> None: ...

    async def abstained(self, agent: str, cause: str) -> None: ...


async def deliberate(strategy: Strategy, door: Door) -> Decision:
    identity = await door.read(IDENTITY_BLOCK, BriefBlock(brief="identity"))
    if identity.state != "ok":
        raise RunError(Failure(code="no_data", message=identity.text))
    return await _Deliberation(strategy, door, identity.text).run()


class _Deliberation:
    def __init__(self, strategy: Strategy, door: Door, identity: str) -> None:
        self._strategy = strategy
        self._door = door
        self._identity = identity
        self._outputs: dict[str, asyncio.Task[list[Section]]] = {}
        self._decision: Decision | None = None

    async def run(self) -> Decision:
        for name in in_order(self._strategy.blocks):
            self._outputs[name] = asyncio.create_task(self._block(name, self._strategy.blocks[name]))
        await _all(self._outputs.values())
        if self._decision is None:
            message = "Every analyst abstained for want of data; import some, or choose other analysts."
            raise RunError(Failure(code="no_evidence", message=message))
        return self._decision

    async def _block(self, name: str, block: Block) -> list[Section]:
        if isinstance(block, BriefBlock):
            brief = await self._door.read(name, block)
            return [Section(tag="data", title=brief.title, text=brief.text, has_content=brief.state == "ok")]

        given = {source: await self._outputs[source] for source in sources(block)}
        evidence = [section for source in block.inputs for section in given[source]]
        if not any(section.has_content for section in evidence):
            return await self._abstain(name, block, evidence)
        sections = [section for output in given.values() for section in output]
        if isinstance(block, DebateBlock):
            return await self._debate(block, sections)

        output: Output = "plan" if isinstance(block, DecisionBlock) else block.output
        answer = await self._speak(name, 1, sections, block.prompt, output)
        if isinstance(block, DecisionBlock):
            self._decision = answer.decision
        return [Section(tag="report", title=block.title, text=answer.text)]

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
                self._speak(agent, number, seen, side.prompt.strip() + rebuttal, "report")
                for agent, side in block.sides.items()
            )
            suffix = f", round {number}" if block.rounds > 1 else ""
            transcript += [
                Section(tag="report", title=side.title + suffix, text=answer.text)
                for side, answer in zip(block.sides.values(), answers, strict=True)
            ]
        return transcript

    async def _speak(
        self, agent: str, iteration: int, sections: Sequence[Section], task: str, output: Output
    ) -> Answer:
        prompt = prompts.compose(self._strategy, self._identity, sections, task, output)
        reply = await self._door.call(CallKey(agent=agent, iteration=iteration), prompt)
        try:
            answer = _read(reply, output)
        except Unreadable as first:
            prompt = prompts.repair(self._strategy, prompt, reply.text, str(first))
            reply = await self._door.call(CallKey(agent=agent, iteration=iteration, turn=2), prompt)
            try:
                answer = _read(reply, output)
            except Unreadable as second:
                raise RunError(_unreadable(agent, reply, second), agent) from None
        await self._door.concluded(agent, iteration, answer)
        return answer


def _read(reply: Reply, output: Output) -> Answer:
    if output == "report":
        text = read_report(reply)
        return Answer(text=text, conclusion=conclusion_of(text))
    decision = read_decision(reply, output)
    return Answer(text=prompts.describe(decision), conclusion=conclusion_of(decision.thesis), decision=decision)


def _unreadable(agent: str, reply: Reply, problem: Unreadable) -> Failure:
    return Failure(
        code="truncated_output" if reply.truncated else "unreadable_output",
        message=f"The answer of {agent} was unreadable, also when asked again: {problem}; try a stronger model.",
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
