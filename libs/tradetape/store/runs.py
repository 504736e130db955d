"""A run's own stream, as the orchestrator and the gateway read it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tradetape.events import Draft, Recorded
from tradetape.events.runs import RunRequested, RunStarted, run_stream
from tradetape.store.log import Log
from tradetape.views.runs import OPEN, fold


@dataclass(frozen=True)
class Run:
    request: RunRequested
    start: RunStarted | None
    is_open: bool


async def load(log: Log, run_id: str) -> Run:
    history = await log.stream(run_stream(run_id))
    starts = (each.decode_as(RunStarted) for each in history if each.type == RunStarted.TYPE)
    return Run(history[0].decode_as(RunRequested), next(starts, None), _is_open(history))


async def append_if_open(log: Log, run_id: str, *drafts: Draft) -> bool:
    """However many attempts race, a run ends once, and nothing is decided after its end."""

    async def decide(history: list[Recorded]) -> Sequence[Draft]:
        return drafts if _is_open(history) else ()

    return bool(await log.decide(run_stream(run_id), decide))


def _is_open(history: list[Recorded]) -> bool:
    view = fold(history)
    return view is not None and view.status in OPEN
