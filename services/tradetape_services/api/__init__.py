"""The HTTP API: commands become events, and queries read the record and its tables."""

import hmac

from litestar import Litestar, Router
from litestar.di import Provide
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme

import tradetape
from tradetape import settings, web
from tradetape.errors import Unauthorized
from tradetape.market import calendars
from tradetape.runtime import Service
from tradetape_services.api.routes import ROUTES

DEFAULT_PORT = 8400
MAX_BODY_BYTES = 1024 * 1024


async def serve(service: Service) -> None:
    settings.required("TRADETAPE_TOKEN")
    calendars.warm_up()
    app = create_app()
    app.state.service = service
    await web.serve(service, app, DEFAULT_PORT)


def create_app() -> Litestar:
    return Litestar(
        [Router("/v1", route_handlers=ROUTES, before_request=_authenticate)],
        dependencies={"service": Provide(_service)},
        exception_handlers={Exception: web.as_problem},
        request_max_body_size=MAX_BODY_BYTES,
        logging_config=None,
        openapi_config=OpenAPIConfig(
            title="tradetape",
            version=tradetape.__version__,
            use_handler_docstrings=True,
            path="/v1/schema",
            # The stock viewers load their scripts from other hosts.
            render_plugins=[JsonRenderPlugin()],
            components=Components(security_schemes={"token": SecurityScheme(type="http", scheme="bearer")}),
            security=[{"token": []}],
        ),
    )


async def _service(request: web.AnyRequest) -> Service:
    service: Service = request.app.state.service
    return service


async def _authenticate(request: web.AnyRequest) -> None:
    if not hmac.compare_digest(web.bearer_token(request).encode(), settings.required("TRADETAPE_TOKEN").encode()):
        raise Unauthorized("bad_token", "The token is not this stack's; `tradetape token` prints the right one.")
