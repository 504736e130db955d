"""The gateway: an agent's only door to data and models. It clamps what they see, and records all of it."""

import httpx
from litestar import Litestar, post

from tradetape import web
from tradetape.errors import Unauthorized
from tradetape.market import calendars
from tradetape.runtime import Service
from tradetape.store import tokens
from tradetape.strategies.queries import Brief
from tradetape.wire.gateway import BriefRequest, CallRequest, CallResult
from tradetape_services.gateway import briefs, choosing
from tradetape_services.gateway.calls import Calls
from tradetape_services.gateway.pinned import Pinned, PinnedRuns

DEFAULT_PORT = 8401
MAX_BODY_BYTES = 8 * 1024 * 1024


async def serve(service: Service) -> None:
    calendars.warm_up()
    await service.bus.answer("gateway", "choose", list[str | None], choosing.choose)
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=32)
    async with httpx.AsyncClient(limits=limits, timeout=httpx.Timeout(None, connect=10)) as http:
        await web.serve(service, _app(service, Calls(service.store, service.bus, http)), DEFAULT_PORT)


def _app(service: Service, calls: Calls) -> Litestar:
    pinned = PinnedRuns(service.store)

    async def run_of(request: web.AnyRequest) -> Pinned:
        if run_id := await tokens.run_of(service.store, web.bearer_token(request)):
            return await pinned.get(run_id)
        raise Unauthorized("bad_token", "This token opens no run; the run has ended or has a newer attempt.")

    @post("/v1/briefs", status_code=200)
    async def read_brief(request: web.AnyRequest, data: BriefRequest) -> Brief:
        return await briefs.read(service.store, await run_of(request), data)

    @post("/v1/calls", status_code=200)
    async def call_model(request: web.AnyRequest, data: CallRequest) -> CallResult:
        return await calls.call(await run_of(request), data)

    return Litestar(
        [read_brief, call_model],
        exception_handlers={Exception: web.as_problem},
        request_max_body_size=MAX_BODY_BYTES,
        openapi_config=None,
        logging_config=None,
    )
