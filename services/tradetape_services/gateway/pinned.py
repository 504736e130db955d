"""What a started run has pinned. None of it ever changes, so the gateway keeps it at hand."""

from dataclasses import dataclass

from tradetape.errors import BadInput, Conflict
from tradetape.events.runs import ModelChoice, RunRequested, RunStarted
from tradetape.store import Store, runs

MAX_KEPT = 1000


@dataclass(frozen=True)
class Pinned:
    request: RunRequested
    start: RunStarted

    @property
    def run_id(self) -> str:
        return self.request.run_id

    def model_for(self, agent: str) -> ModelChoice:
        """The run chose the models. An agent says only who it is."""
        for each in self.request.agents:
            if each.name == agent:
                return self.request.models[each.tier]
        raise BadInput("unknown_agent", f"Run {self.run_id} has no agent {agent!r}.")


class PinnedRuns:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: dict[str, Pinned] = {}

    async def get(self, run_id: str) -> Pinned:
        if run_id not in self._kept:
            run = await runs.load(self._store, run_id)
            if run.start is None:
                raise Conflict("run_not_started", f"Run {run_id} has not pinned its data yet.")
            if len(self._kept) >= MAX_KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[run_id] = Pinned(run.request, run.start)
        return self._kept[run_id]
