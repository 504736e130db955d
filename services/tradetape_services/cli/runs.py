"""`tradetape runs` and `tradetape replay`."""

from itertools import islice

from cyclopts import App

from tradetape.views.runs import Status
from tradetape_services.cli.connect import connect
from tradetape_services.cli.output import Json, Limit, dollars, labelled, show, show_json, show_table, wrapped
from tradetape_services.cli.summary import show_run

app = App(name="runs")


@app.command(name="list")
def list_runs(
    *, symbol: str | None = None, status: Status | None = None, limit: Limit = None, json: Json = False
) -> None:
    """List runs, newest first."""
    with connect() as api:
        runs = list(islice(api.runs(symbol=symbol, status=status), limit))
    if json:
        for view in runs:
            show_json(view)
        return
    show_table(
        ["run", "symbol", "date", "strategy", "model", "status", "rating", "calls", "cost", "flags"],
        [
            [
                *(view.run_id, labelled(view.symbol, view.fixture), view.date, view.strategy, view.model),
                *(view.status, view.rating, view.model_calls, dollars(view.cost_usd), len(view.flags)),
            ]
            for view in runs
        ],
        "No runs; `tradetape demo` makes a first one.",
    )


@app.command(name="show")
def show_one(run: str, *, json: Json = False) -> None:
    """Print what each agent of a run wrote, and its result."""
    with connect() as api:
        view = api.run(run)
        if json:
            return show_json(view)
        reports = api.reports(run)
    for agent in view.agents:
        if agent.state == "abstained":
            show(f"== {agent.title}\n\n{wrapped(f'Abstained. {agent.conclusion}', '  ')}\n")
        for report in (each for each in reports if each.agent == agent.name):
            show(f"== {agent.title}{f', round {report.round}' * (agent.rounds > 1)}\n\n{wrapped(report.text, '  ')}\n")
    return show_run(view)


def replay(run: str, *, json: Json = False) -> int:
    with connect() as api:
        result = api.replay(run)
    if json:
        show_json(result)
    else:
        rows = [[c.call.agent, c.call.iteration, c.call.turn, _verdict(c.identical)] for c in result.prompts]
        show_table(["agent", "round", "turn", "prompt"], rows, "The run made no model call.")
        outcome = result.decision.rating if result.decision else f"none, {result.failure and result.failure.code}"
        show(f"\nDecision ({outcome}): {_verdict(result.decision_identical)}")
        show(f"The replay of {result.run_id} is {_verdict(result.identical)}. No model was called.")
    return int(not result.identical)


def _verdict(identical: bool) -> str:
    return "identical" if identical else "DIFFERENT"
