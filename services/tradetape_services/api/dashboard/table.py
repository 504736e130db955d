"""The runs table. Its whole state is its address."""

from litestar import get

from tradetape.web import AnyRequest
from tradetape_services.api import browsing
from tradetape_services.api.columns import MAX_FACET_VALUES, MAX_GROUPS
from tradetape_services.api.dashboard.rendering import Page, render


@get("/runs")
async def runs_page(request: AnyRequest) -> Page:
    query = browsing.query_of(request)
    table = await browsing.table(request, query)
    return render(request, "runs", query=query, table=table, max_values=MAX_FACET_VALUES, max_groups=MAX_GROUPS)


ROUTES = (runs_page,)
