"""What the two HTTP services share: bearer tokens, problem documents, and serving."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog
import uvicorn
from litestar import Litestar, Request, Response
from litestar.exceptions import HTTPException

from tradetape import settings
from tradetape.errors import Problem, Unauthorized, Unreachable
from tradetape.runtime import Service
from tradetape.store import UNAVAILABLE
from tradetape.wire.problems import ProblemDocument

AnyRequest = Request[Any, Any, Any]

log = structlog.get_logger()


def bearer_token(request: AnyRequest) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthorized("no_token", "This needs a bearer token; `tradetape token` prints one.")
    return token.strip()


def as_problem(_request: AnyRequest, error: Exception) -> Response[ProblemDocument]:
    document = document_of(error)
    headers = {"WWW-Authenticate": "Bearer"} if document.status == 401 else None
    return Response(document, status_code=document.status, media_type="application/problem+json", headers=headers)


def document_of(error: Exception) -> ProblemDocument:
    if isinstance(error, Problem):
        document = ProblemDocument.of(error)
    elif isinstance(error, HTTPException):
        causes = error.extra if isinstance(error.extra, list) else []
        detail = "; ".join(f"{cause.get('key')}: {cause.get('message')}" for cause in causes) or error.detail
        code = {404: "not_found", 413: "too_large"}.get(error.status_code, "bad_request")
        document = ProblemDocument.of(Problem(code, detail), error.status_code)
    elif isinstance(error, UNAVAILABLE):
        message = "Postgres does not answer; see `tradetape logs postgres`."
        document = ProblemDocument.of(Unreachable("postgres_unreachable", message))
    else:
        log.error("request_failed", exc_info=error)
        document = ProblemDocument.of(Problem("internal_error", "The request failed; see `tradetape logs`."))
    return document


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The runtime owns the process's signals, as several services may share it."""
        yield


async def serve(service: Service, app: Litestar, default_port: int) -> None:
    address = settings.setting(f"TRADETAPE_{service.name.upper()}_LISTEN") or f"127.0.0.1:{default_port}"
    host, _, port = address.rpartition(":")
    config = uvicorn.Config(
        app,
        host=host,
        port=int(port),
        log_config=None,
        access_log=False,
        http="httptools",
        lifespan="off",
        timeout_keep_alive=75,
    )
    server = _Server(config)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(server.serve())
        while not server.started:
            await asyncio.sleep(0.01)
        await service.ready()
