"""Routes for many runs at once. The dashboard's table, its CSV and `runs search` all ask these same questions."""

import csv
import io
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from litestar import get
from litestar.response import Stream
from msgspec.structs import replace

from tradetape.errors import BadInput, Unreachable
from tradetape.evaluation.report.tables import safe_cell
from tradetape.market.markets import parse_day, resolve
from tradetape.store import Store, browsing
from tradetape.store.consumer import catch_up, lags
from tradetape.store.tables import PROJECTOR
from tradetape.views.rows import FACETS, RunRow
from tradetape.views.words import Search
from tradetape.web import AnyRequest
from tradetape.wire.browsing import Match, RunQuery, RunTable
from tradetape_services.api.columns import Columns, Mask

# A table that is a moment old, and says so, is better than none while a large grid runs.
PROJECTOR_WAIT_S = 2.0
_CSV_FIELDS = ("run_id", *(name for name in RunRow.__struct_fields__ if name not in ("run_id", "position")))


@get("/runs/table")
async def read_table(request: AnyRequest) -> RunTable:
    """Filter, search, sort and group runs, with the counts of every facet.

    Any facet's name is a parameter that may repeat, as in `rating=Buy&rating=Sell`. The others are `q`, `first`,
    `last`, `group`, `sort`, `order`, `offset` and `limit`.
    """
    return await table(request, query_of(request))


@get("/runs/table.csv", media_type="text/csv")
async def export_table(request: AnyRequest) -> Stream:
    """Every run that passes the same filters, as CSV. No cell is a formula."""
    store, columns, query = request.app.state.service.store, request.app.state.columns, query_of(request)
    await _behind(store)
    positions = columns.positions(query, await _filters(store, columns, query)).tolist()
    headers = {"Content-Disposition": 'attachment; filename="runs.csv"'}
    return Stream(_csv(store, positions), media_type="text/csv", headers=headers)


def query_of(request: AnyRequest) -> RunQuery:
    """Empty values, which a form sends for its blank fields, mean no filter."""
    given = {name: kept for name, values in request.query_params.dict().items() if (kept := _filled(values))}
    fields: dict[str, Any] = {name: values[-1] for name, values in given.items() if name not in (*FACETS, "lang")}
    fields |= {name: parse_day(fields[name]) for name in ("first", "last") if name in fields}
    if fields.get("group", "status") not in FACETS:
        raise BadInput("bad_filter", f"Runs cannot be grouped by {fields['group']!r}; use one of {', '.join(FACETS)}.")
    facets = {name: values for name, values in given.items() if name in FACETS}
    if "symbol" in facets:
        facets["symbol"] = [_symbol(each) for each in facets["symbol"]]
    try:
        return msgspec.convert(fields | {"facets": facets}, RunQuery, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput("bad_filter", f"The filter is not valid: {error}; docs/dashboard.md lists them.") from None


async def table(request: AnyRequest, query: RunQuery) -> RunTable:
    store: Store = request.app.state.service.store
    columns: Columns = request.app.state.columns
    behind = await _behind(store)
    filters = await _filters(store, columns, query)
    # Nothing is awaited until the columns are done with, as another request may add runs to them.
    total, facets, end = columns.count(filters), columns.facets(query, filters), query.offset + query.limit
    groups = columns.groups(query.group, filters) if query.group else ()
    shown = columns.positions(query, filters, end)[query.offset : end].tolist()
    rows = await browsing.rows(store, shown, Match)
    if query.q:
        snippets = await browsing.snippets(store, shown, Search(query.q))
        rows = [replace(row, snippets=snippets.get(row.position, ())) for row in rows]
    return RunTable(total=total, rows=tuple(rows), facets=facets, groups=groups, behind=behind)


async def _behind(store: Store) -> int:
    try:
        await catch_up(store, PROJECTOR.name, PROJECTOR_WAIT_S)
    except Unreachable:
        return (await lags(store)).get(PROJECTOR.name, await store.head())
    return 0


async def _filters(store: Store, columns: Columns, query: RunQuery) -> dict[str, Mask]:
    matches = await browsing.matching(store, Search(query.q)) if query.q else None
    await columns.refresh(store)
    return columns.filters(query, matches)


def _filled(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(value.strip() for value in values if value.strip()))


def _symbol(spelling: str) -> str:
    # A run keeps its symbol after the user has removed that market.
    with suppress(BadInput):
        return resolve(spelling).symbol
    return spelling


async def _csv(store: Store, positions: Sequence[int]) -> AsyncIterator[str]:
    yield _lines([_CSV_FIELDS])
    for start in range(0, len(positions), browsing.PAGE_ROWS):
        rows = await browsing.rows(store, positions[start : start + browsing.PAGE_ROWS], RunRow)
        yield _lines([getattr(row, name) for name in _CSV_FIELDS] for row in rows)


def _lines(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    cells = ([safe_cell(" ".join(each) if isinstance(each, tuple) else each) for each in row] for row in rows)
    csv.writer(text).writerows(cells)
    return text.getvalue()


ROUTES = (read_table, export_table)
