"""`tradetape strategies`. The presets ship with the package, so these need no stack."""

import sys

from cyclopts import App

from tradetape.events.envelope import fingerprint
from tradetape.strategies import loading
from tradetape_services.cli.output import Json, show_json, show_table

app = App(name="strategies")


@app.command(name="list")
def list_strategies(*, json: Json = False) -> None:
    """List the built-in strategies."""
    rows = [
        {
            "name": strategy.name,
            "calls": sum(agent.rounds for agent in strategy.agents()),
            "fingerprint": fingerprint(strategy) if json else fingerprint(strategy)[:12],
            "description": strategy.description,
        }
        for strategy in map(loading.parse, loading.presets().values())
    ]
    if json:
        for row in rows:
            show_json(row)
    else:
        show_table(list(rows[0]), [list(row.values()) for row in rows])


@app.command(name="show")
def show_strategy(name: str) -> None:
    """Print a strategy's TOML. Save it, edit it, and pass the file to `run --strategy`."""
    sys.stdout.write(loading.preset_text(name))
