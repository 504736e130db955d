"""Routes for orders."""

from typing import Annotated

from litestar import get
from litestar.params import QueryParameter

from tradetape.store.tables import ORDERS
from tradetape.views.orders import OrderView, Status
from tradetape_services.api.common import Before, Limit, Services, Symbol, page


@get("/orders")
async def list_orders(
    service: Services,
    status: Annotated[Status | None, QueryParameter()] = None,
    symbol: Symbol = None,
    before: Before = None,
    limit: Limit = 100,
) -> list[OrderView]:
    """List orders, refused ones too, newest first."""
    return await page(service.store, ORDERS, status, symbol, before, limit)


ROUTES = (list_orders,)
