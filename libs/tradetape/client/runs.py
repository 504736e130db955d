"""Runs, and the orders that they led to."""

from collections.abc import Iterator
from urllib.parse import quote
from uuid import uuid4

import msgspec

from tradetape.client.transport import Transport, decode
from tradetape.events import Recorded
from tradetape.strategies.replay import Replay
from tradetape.views.orders import OrderView
from tradetape.views.runs import RunView
from tradetape.wire.runs import LiveText, Report, RunCommand, Submitted


class RunMethods(Transport):
    def submit(self, command: RunCommand, idempotency_key: str | None = None) -> tuple[RunView, ...]:
        headers = {"Idempotency-Key": idempotency_key or uuid4().hex, "Content-Type": "application/json"}
        return self._call("POST", "/runs", Submitted, content=msgspec.json.encode(command), headers=headers).runs

    def run(self, run_id: str) -> RunView:
        return self._call("GET", _run_path(run_id), RunView)

    def runs(self, *, symbol: str | None = None, status: str | None = None) -> Iterator[RunView]:
        """Newest first, fetched a page at a time."""
        return self._pages("/runs", list[RunView], symbol=symbol, status=status)

    def reports(self, run_id: str) -> list[Report]:
        return self._call("GET", f"{_run_path(run_id)}/reports", list[Report])

    def follow(self, run_id: str, *, live: bool = False) -> Iterator[Recorded | LiveText]:
        """A run's events from its first, until it and its trade have settled."""
        for event in self._stream(f"{_run_path(run_id)}/events", live=live):
            yield decode(event.data, LiveText) if event.event == "live" else decode(event.data, Recorded)

    def wait(self, run_id: str) -> RunView:
        for _ in self.follow(run_id):
            pass
        return self.run(run_id)

    def replay(self, run_id: str) -> Replay:
        return self._call("POST", f"{_run_path(run_id)}/replay", Replay)

    def orders(self, *, symbol: str | None = None, status: str | None = None) -> Iterator[OrderView]:
        return self._pages("/orders", list[OrderView], symbol=symbol, status=status)


def _run_path(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='') or '-'}"
