"""A typed client of the HTTP API. The CLI uses nothing else to reach the services."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx
import msgspec
from httpx_sse import EventSource, ServerSentEvent

from tradetape.errors import BadInput, Unreachable, problem_for
from tradetape.events import Recorded
from tradetape.events.market import Datum
from tradetape.strategies.replay import Replay
from tradetape.views.orders import OrderView
from tradetape.views.runs import RunView
from tradetape.wire import (
    Coverage,
    ImportView,
    LiveText,
    ProblemDocument,
    Rebuilt,
    Report,
    RunCommand,
    StackStatus,
    Submitted,
    Verification,
)

T = TypeVar("T")

# How long a stream waits for an API that was there a moment ago, and may be restarting.
RECONNECT_S = 60.0


class Client:
    """Methods raise `tradetape.errors.Problem`, whose `code` is stable."""

    def __init__(self, url: str, token: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise BadInput("bad_url", f"{url!r} is not an address; write it as http://host:port.")
        self.url = url.rstrip("/")
        self._http = httpx.Client(
            base_url=f"{self.url}/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(120, connect=5),
            # Loading the trust store is a tenth of a short command's time, and plain HTTP has no use for it.
            verify=url.startswith("https://"),
            # A proxy from the environment must not get the token of a stack on this machine.
            trust_env=not url.startswith("http://127.0.0.1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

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
            yield _decode(event.data, LiveText) if event.event == "live" else _decode(event.data, Recorded)

    def wait(self, run_id: str) -> RunView:
        for _ in self.follow(run_id):
            pass
        return self.run(run_id)

    def replay(self, run_id: str) -> Replay:
        return self._call("POST", f"{_run_path(run_id)}/replay", Replay)

    def orders(self, *, symbol: str | None = None, status: str | None = None) -> Iterator[OrderView]:
        return self._pages("/orders", list[OrderView], symbol=symbol, status=status)

    def events(self, after: int = 0, *, follow: bool = True) -> Iterator[Recorded]:
        """The log after a position. A negative one counts back from the head."""
        return (_decode(each.data, Recorded) for each in self._stream("/events", after=after, follow=follow))

    def import_data(self, name: str, content: bytes) -> ImportView:
        """Upload a file, and wait for ingest to take all of it or none."""
        view = self._call("POST", "/imports", ImportView, params={"name": name}, content=content)
        while view.status == "running":
            view = self._call("GET", f"/imports/{view.import_id}", ImportView, params={"wait": True})
        return view

    def coverage(self) -> list[Coverage]:
        return self._call("GET", "/data", list[Coverage])

    def data(self, symbol: str, kind: str, as_of: str | None = None) -> list[Datum]:
        return self._call("GET", "/data/known", list[Datum], params=_given(symbol=symbol, kind=kind, as_of=as_of))

    def verify(self, through: int | None = None) -> Verification:
        return self._call("POST", "/record/verify", Verification, params=_given(through=through), timeout=None)

    def rebuild(self) -> Rebuilt:
        return self._call("POST", "/record/rebuild", Rebuilt, timeout=None)

    def status(self) -> StackStatus:
        return self._call("GET", "/status", StackStatus, timeout=10)

    def _call(self, method: str, path: str, result: type[T], **options: Any) -> T:
        with self._reaching():
            return _decode(_checked(self._http.request(method, path, **options)).content, result)

    def _pages(self, path: str, page: type[list[Any]], **filters: object) -> Iterator[Any]:
        before = None
        while rows := self._call("GET", path, page, params=_given(before=before, **filters)):
            yield from rows
            before = rows[-1].position

    def _stream(self, path: str, **params: Any) -> Iterator[ServerSentEvent]:
        """Resumes from the last event after a dropped connection, so nothing is lost or repeated."""
        headers: dict[str, str] = {}
        was_connected, lost_at = False, None
        while True:
            try:
                with self._reaching(), self._http.stream("GET", path, params=params, headers=headers) as response:
                    source = EventSource(_checked(response))
                    was_connected, lost_at = True, None
                    for event in source.iter_sse():
                        if event.event == "end":
                            return
                        if event.id:
                            headers["Last-Event-ID"] = event.id
                        if event.data:
                            yield event
            except Unreachable:
                lost_at = lost_at or time.monotonic()
                if not was_connected or time.monotonic() - lost_at > RECONNECT_S:
                    raise
            time.sleep(0.25)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            remedy = "check `tradetape status` and TRADETAPE_API_URL"
            message = f"The API at {self.url} does not answer ({type(error).__name__}); {remedy}."
            raise Unreachable("api_unreachable", message) from None


def _run_path(run_id: str) -> str:
    return f"/runs/{quote(run_id, safe='') or '-'}"


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    problem = _decode(response.read(), ProblemDocument)
    raise problem_for(problem.status, problem.code, problem.detail)


def _decode(content: bytes | str, result: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=result)
    except msgspec.DecodeError:
        message = "The answer did not come from this release's API; check TRADETAPE_API_URL and any proxy."
        raise Unreachable("api_unreachable", message) from None
