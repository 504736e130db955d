"""Executing a run again from its recording alone, and saying whether it came out the same."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct

from tradetape.errors import Conflict
from tradetape.events import BlobRef, Recorded
from tradetape.events.calls import CallCompleted, CallFailed, CallKey, Prompt, Reply
from tradetape.events.envelope import fingerprint
from tradetape.events.runs import DataRead, DecisionProposed, RunFailed, RunRequested
from tradetape.events.values import Decision, Failure
from tradetape.strategies.graph import Strategy
from tradetape.strategies.interpreter import Answer, RunError, deliberate
from tradetape.strategies.queries import Brief, BriefBlock

T = TypeVar("T")


class PromptCheck(Struct, frozen=True, kw_only=True):
    """One call. A hash is null where only the recording, or only the replay, made that call."""

    call: CallKey
    identical: bool
    recorded_hash: str | None
    replayed_hash: str | None


class Replay(Struct, frozen=True, kw_only=True):
    run_id: str
    identical: bool
    prompts: tuple[PromptCheck, ...]
    # For a failed run: whether it failed again in the same way.
    decision_identical: bool
    decision: Decision | None
    failure: Failure | None


async def replay(events: Sequence[Recorded], blobs: Mapping[str, bytes]) -> Replay:
    recording = _Recording(events, blobs)
    request = recording.request
    if recording.outcome is None:
        raise Conflict("run_not_ended", f"Run {request.run_id} has no result to compare with yet.")
    outcome: Decision | Failure
    try:
        outcome = await deliberate(recording.load(request.graph, Strategy), recording)
    except RunError as error:
        outcome = error.failure

    recorded = {key: call.request_hash for key, call in recording.calls.items()}
    prompts = tuple(
        PromptCheck(
            call=key,
            identical=recorded.get(key) == recording.asked.get(key),
            recorded_hash=recorded.get(key),
            replayed_hash=recording.asked.get(key),
        )
        for key in recorded | recording.asked
    )
    same_outcome = _essence(outcome) == _essence(recording.outcome)
    return Replay(
        run_id=request.run_id,
        identical=same_outcome and all(check.identical for check in prompts),
        prompts=prompts,
        decision_identical=same_outcome,
        decision=outcome if isinstance(outcome, Decision) else None,
        failure=outcome if isinstance(outcome, Failure) else None,
    )


def _essence(outcome: Decision | Failure) -> object:
    # A failure's code is stable; its wording may improve between releases.
    return outcome.code if isinstance(outcome, Failure) else outcome


class _Recording:
    """A door with nothing behind it but the tape."""

    request: RunRequested

    def __init__(self, events: Sequence[Recorded], blobs: Mapping[str, bytes]) -> None:
        self._blobs = blobs
        self._briefs: dict[str, BlobRef] = {}
        self.calls: dict[CallKey, CallCompleted | CallFailed] = {}
        self.asked: dict[CallKey, str] = {}
        self.outcome: Decision | Failure | None = None
        for recorded in events:
            match fact := recorded.decode():
                case RunRequested():
                    self.request = fact
                case DataRead():
                    self._briefs[fact.block] = fact.brief
                case CallCompleted() | CallFailed(final=True):
                    self.calls[fact.call] = fact
                case DecisionProposed():
                    self.outcome = fact.decision
                case RunFailed():
                    self.outcome = fact.failure

    def load(self, ref: BlobRef, kind: type[T]) -> T:
        if ref.sha256 not in self._blobs:
            raise self._missing(f"blob {ref.sha256}")
        return msgspec.json.decode(self._blobs[ref.sha256], type=kind)

    async def read(self, block: str, query: BriefBlock) -> Brief:
        if block not in self._briefs:
            raise self._missing(f"brief for {block}")
        return self.load(self._briefs[block], Brief)

    async def call(self, key: CallKey, prompt: Prompt) -> Reply:
        # A changed prompt still gets the recorded reply, so that one replay finds every difference.
        self.asked[key] = fingerprint(prompt)
        match self.calls.get(key):
            case CallCompleted(reply=reply):
                return self.load(reply, Reply)
            case CallFailed(failure=failure):
                raise RunError(failure, key.agent)
            case _:
                raise self._missing(f"reply for {key}")

    async def concluded(self, agent: str, iteration: int, answer: Answer) -> None:
        """A replay records nothing."""

    async def abstained(self, agent: str, cause: str) -> None:
        """A replay records nothing."""

    def _missing(self, what: str) -> RunError:
        return RunError(Failure(code="not_recorded", message=f"The recording has no {what}."))
