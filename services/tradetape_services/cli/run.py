"""`tradetape run`."""

from pathlib import Path

from tradetape.client import Client
from tradetape.errors import BadInput
from tradetape.views.runs import RunView
from tradetape.wire.runs import RunCommand
from tradetape_services.cli.connect import connect
from tradetape_services.cli.output import Json, complain, say, show_json
from tradetape_services.cli.progress import watch
from tradetape_services.cli.summary import show_run

# A failed run exits with 1, unless its cause is one that has a code of its own.
_EXIT_CODES = {"unknown_model": 2, "model_not_configured": 2, "model_unreachable": 3}


def run(
    *symbols: str,
    date: str | None = None,
    strategy: str = "committee",
    model: str | None = None,
    deep_model: str | None = None,
    analysts: str | None = None,
    rounds: int | None = None,
    trade: bool = False,
    detach: bool = False,
    json: Json = False,
) -> int:
    """
    Args:
        symbols: One run starts for each.
        date: Agents know only what was known at the end of this day, written as 2025-04-08. Default: now.
        strategy: committee (the default), single, or a .toml file.
        model: rules, or custom:NAME for the server at CUSTOM_BASE_URL. Default: rules.
        deep_model: The model of the managers. Default: the same as --model.
        analysts: Some of market,sentiment,news,fundamentals. Default: all.
        rounds: Rounds of debate between bull and bear, from 1 to 5.
        trade: Take the decision through the risk gate to a fresh simulated account.
        detach: Print the run's id and return, without waiting for the result.
    """
    wanted = tuple(symbol for given in symbols for symbol in given.split(",") if symbol.strip())
    if not wanted:
        raise BadInput("bad_usage", "No symbol was given; try `tradetape run AAPL --date 2025-04-08`.")
    is_file = strategy.lower().endswith(".toml") or "/" in strategy
    command = RunCommand(
        symbols=wanted,
        date=date,
        strategy="committee" if is_file else strategy,
        strategy_toml=read_text(Path(strategy)) if is_file else None,
        model=model,
        deep_model=deep_model,
        analysts=None if analysts is None else tuple(filter(str.strip, analysts.split(","))),
        rounds=rounds,
        trade=trade,
    )
    with connect() as api:
        return attend(api, api.submit(command), detach=detach, json=json)


def attend(api: Client, runs: tuple[RunView, ...], *, detach: bool = False, json: bool = False) -> int:
    """Follow runs to their results, print those, and return the worst exit code."""
    codes = [0]
    for view in runs:
        try:
            result = view if detach else api.wait(view.run_id) if json else watch(api, view)
        except KeyboardInterrupt:
            say(f"The run goes on; `tradetape runs show {view.run_id}` has its result.")
            raise
        if json:
            show_json(result)
        else:
            show_run(result)
        if result.error:
            complain(result.error.message)
        codes.append(_exit_code(result))
    return max(codes)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput("bad_path", f"{path} cannot be read ({error.strerror}); check the path.") from None
    except UnicodeDecodeError:
        raise BadInput("bad_file", f"{path} is not UTF-8 text; save it as UTF-8.") from None


def _exit_code(view: RunView) -> int:
    if view.error:
        return _EXIT_CODES.get(view.error.code, 1)
    refused = view.trade and view.trade.order and view.trade.order.status == "refused"
    return int(bool(refused) or view.status in ("paused", "cancelled"))
