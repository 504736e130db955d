"""`tradetape orders`."""

from itertools import islice

from cyclopts import App

from tradetape.views.orders import OrderView, Status
from tradetape_services.cli.connect import connect
from tradetape_services.cli.output import Json, Limit, labelled, show_json, show_table

app = App(name="orders")


@app.command(name="list")
def list_orders(
    *, symbol: str | None = None, status: Status | None = None, limit: Limit = None, json: Json = False
) -> None:
    """List orders, newest first."""
    with connect() as api:
        orders = list(islice(api.orders(symbol=symbol, status=status), limit))
    if json:
        for order in orders:
            show_json(order)
        return
    show_table(
        ["order", "run", "symbol", "status", "quantity", "bought", "sold", "profit", "note"],
        map(_row, orders),
        "No orders; `tradetape run SYMBOL --trade` sends a decision to the risk gate.",
    )


def _row(order: OrderView) -> list[object]:
    prices = {fill.quantity > 0: f"{fill.price:.2f}" for fill in order.fills}
    bought, sold = prices.get(True), prices.get(False)
    refusals = ", ".join(refusal.code for refusal in order.refusals)
    note = refusals or order.cancelled_because or (order.review and f"exit at {order.review.exit}") or None
    symbol = labelled(order.symbol, order.fixture)
    return [order.order_id, order.run_id, symbol, order.status, order.quantity, bought, sold, order.profit, note]
