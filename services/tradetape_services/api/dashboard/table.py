"""The runs table. Its whole state is its address."""

from litestar import get

from tradetape.web import AnyRequest
from tradetape_services.api import browsing
from tradetape_services.api.dashboard.rendering import Page, render


@get("/runs")
async def runs_page(request: AnyRequest) -> Page:
    query = browsing.query_of(request)
    return render(request, "runs", query=query, table=await browsing.table(request, query))


ROUTES = (runs_page,)
