"""Routes for market data. Files are uploaded; the server never opens a client's path."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from litestar import get, post
from litestar.params import QueryParameter
from msgspec.structs import asdict, replace

from tradetape.errors import NotFound
from tradetape.events import Draft, derive_id
from tradetape.events.data import ImportFailed, ImportFinished, ImportRequested, import_stream
from tradetape.events.market import Datum, Kind
from tradetape.market.markets import market_of, parse_instant, resolve
from tradetape.store import DuplicateEvent, Store, market, uploads
from tradetape.web import AnyRequest
from tradetape.wire.data import MAX_UPLOAD_BYTES, Coverage, ImportView
from tradetape_services.api.common import Id, IdempotencyKey, Services, new_id

IMPORT_WAIT_S = 10.0


@post("/imports", status_code=202, request_max_body_size=MAX_UPLOAD_BYTES)
async def start_import(
    service: Services,
    request: AnyRequest,
    name: Annotated[str, QueryParameter(max_length=200)] = "upload",
    key: IdempotencyKey = None,
) -> ImportView:
    """Upload an archive as the request's body, for ingest to import."""
    import_id, upload = new_id(key, "import"), await request.body()
    requested = ImportRequested(import_id=import_id, name=name, size=len(upload))
    draft = Draft(import_stream(import_id), requested, derive_id(import_id, "requested"), correlation_id=import_id)
    with suppress(DuplicateEvent):
        async with service.store.transaction() as log:
            await uploads.put(log, import_id, upload)
            await log.append(draft)
    return await _view(service.store, import_id)


@get("/imports/{import_id:str}")
async def read_import(service: Services, import_id: Id, wait: Annotated[bool, QueryParameter()] = False) -> ImportView:
    """Read an import's outcome. With `wait`, hold the answer for some seconds while it is running."""
    deadline = asyncio.get_running_loop().time() + IMPORT_WAIT_S
    with service.store.watch(import_id) as watch:
        while (view := await _view(service.store, import_id)).status == "running" and wait:
            if asyncio.get_running_loop().time() > deadline:
                # Raises if nobody is there to do the work, so that a client does not wait for ever.
                await service.bus.ask("ingest", "ping", None, int, IMPORT_WAIT_S)
                break
            await watch.changed()
    return view


@get("/data")
async def list_data(service: Services) -> list[Coverage]:
    """List what is stored, by symbol and kind."""
    return [replace(row, fixture=resolve(row.symbol).fixture) for row in await market.coverage(service.store)]


@get("/data/known")
async def read_data(
    service: Services,
    symbol: Annotated[str, QueryParameter()],
    kind: Annotated[Kind, QueryParameter()],
    as_of: Annotated[str | None, QueryParameter(description="A date, or a time with its zone.")] = None,
) -> list[Datum]:
    """Read what was knowable at an instant."""
    instrument, now = resolve(symbol), datetime.now(UTC)
    instant = min(parse_instant(as_of, market_of(instrument)), now) if as_of else now
    return await market.known(service.store, instrument.symbol, kind, instant)


async def _view(store: Store, import_id: str) -> ImportView:
    history = await store.stream(import_stream(import_id)) if import_id.isalnum() else []
    if not history:
        raise NotFound("unknown_import", f"There is no import {import_id!r}.")
    match fact := history[-1].decode():
        case ImportFinished():
            return ImportView(status="finished", **asdict(fact))
        case ImportFailed():
            return ImportView(import_id=import_id, status="failed", error=fact.failure)
        case _:
            return ImportView(import_id=import_id, status="running")


ROUTES = (start_import, read_import, list_data, read_data)
