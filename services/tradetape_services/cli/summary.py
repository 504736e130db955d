"""A run's result, for people."""

from collections.abc import Iterator

from tradetape.views.orders import OrderView
from tradetape.views.runs import RunView, TradeView
from tradetape_services.cli.output import dollars, labelled, show, wrapped


def show_run(view: RunView) -> None:
    show(f"\n{labelled(view.symbol, view.fixture)} on {view.date}: {view.rating or f'no decision ({view.status})'}")
    if view.thesis:
        show(f"\n{wrapped(view.thesis, '  ')}\n")
    for label, text in _facts(view):
        show(wrapped(text, " " * 10, first=f"  {label:<8}"))


def _facts(view: RunView) -> Iterator[tuple[str, str]]:
    levels = {"entry": view.entry, "stop": view.stop, "target": view.target}
    plan = [f"{name} {price}" for name, price in levels.items() if price]
    horizon = [f"horizon {view.horizon} bars"] if view.horizon else []
    if plan:
        yield "Plan", ", ".join(plan + horizon)
    if view.trade and view.status == "finished":
        yield from _trade(view.trade)
    for flag in view.flags:
        yield "Flag", f"{flag.code}: {flag.message}"
    if view.error:
        yield "Failed", view.error.code
    if view.fixture:
        yield "Data", "Fixture: a generated market. It shows how a run works, and nothing about skill."
    models = dict.fromkeys([view.model, view.deep_model])
    yield "Model", " and ".join("rules (plain rules, no LLM)" if each == "rules" else each for each in models)
    tokens = f", {view.input_tokens:,} tokens in and {view.output_tokens:,} out" if view.input_tokens else ""
    yield ("Cost", f"{dollars(view.cost_usd)} for {view.model_calls} call{'s' * (view.model_calls != 1)}{tokens}")
    yield "Run", f"{view.run_id} ({view.strategy})"


def _trade(trade: TradeView) -> Iterator[tuple[str, str]]:
    if trade.skipped_because:
        yield "Order", f"None. {trade.skipped_because}"
    elif trade.order is None:
        yield "Order", "Waiting for the risk gate."
    elif trade.order.status == "refused":
        for refusal in trade.order.refusals:
            yield "Refused", f"{refusal.code}: {refusal.message}"
    else:
        yield from _order(trade.order)


def _order(order: OrderView) -> Iterator[tuple[str, str]]:
    yield ("Order", f"Approved: buy {order.quantity} at the next open, stop {order.stop}, target {order.target}")
    for fill in order.fills:
        action = "Bought" if fill.quantity > 0 else "Sold"
        yield (
            "Fill",
            f"{action} {abs(fill.quantity)} at {fill.price:.2f} on {fill.at:%Y-%m-%d} ({fill.leg}), fee {fill.fee}",
        )
    if order.cancelled_because:
        yield "Order", f"Cancelled. {order.cancelled_because}"
    elif review := order.review:
        excursions = f"best {review.best_excursion:+.1%}, worst {review.worst_excursion:+.1%}"
        result = f"Profit {review.profit:+,}, {review.r_multiple:+.2f} times the planned risk"
        yield "Review", f"{review.summary} {result}; {excursions}."
    elif order.status != "closed":
        waiting = "waiting for the next open" if order.status == "approved" else "open"
        yield "Trade", f"Still {waiting} where the data ends. Newer bars will carry it on."
