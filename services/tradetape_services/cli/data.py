"""`tradetape data`."""

import io
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from cyclopts import App

from tradetape.errors import BadInput, Problem, TooLarge
from tradetape.events.market import Kind
from tradetape.market.markets import resolve
from tradetape.wire.data import MAX_UPLOAD_BYTES, ImportView
from tradetape_services.cli.connect import connect
from tradetape_services.cli.output import Json, labelled, say, show, show_json, show_table

app = App(name="data")

# Nothing else in a folder is data, and a stray key file must not be uploaded.
_DATA_SUFFIXES = (".parquet", ".sha256", ".json")


@app.command(name="import")
def import_data(path: Path, *, json: Json = False) -> None:
    """Import StockBench's archive or its storage folder: all of it, or nothing.

    Args:
        path: A tar or zip archive, or a folder.
    """
    try:
        content = _pack(path) if path.is_dir() else _read(path)
    except OSError as error:
        raise BadInput("bad_path", f"{error.filename} cannot be read ({error.strerror}); check the path.") from None
    with connect() as api, _busy(f"Importing {path}"):
        view = api.import_data(path.resolve().name[:200], content)
    if view.error:
        raise (Problem if view.error.code == "internal_error" else BadInput)(view.error.code, view.error.message)
    if json:
        show_json(view)
    else:
        _show_import(view)


@app.command(name="list")
def list_data(*, json: Json = False) -> None:
    """List what is stored, by symbol and kind."""
    with connect() as api:
        rows = api.coverage()
    if json:
        for row in rows:
            show_json(row)
        return
    show_table(
        ["symbol", "kind", "count", "first known", "last known"],
        [[labelled(r.symbol, r.fixture), r.kind, r.count, r.first.date(), r.last.date()] for r in rows],
        "No data; `tradetape data import PATH` adds some.",
    )


@app.command(name="show")
def show_data(symbol: str, *, kind: Kind = "bars", as_of: str | None = None, json: Json = False) -> None:
    """Print what an agent could read at an instant.

    Args:
        as_of: A date, meaning its end in the symbol's market, or a time with its zone. Default: now.
    """
    instrument = resolve(symbol)
    with connect() as api:
        data = api.data(symbol, kind, as_of)
    rows = [msgspec.to_builtins(datum) for datum in data]
    if json:
        for row in rows:
            show_json(row | {"fixture": instrument.fixture})
        return
    if instrument.fixture:
        say(f"{instrument.symbol} is a fixture: all its data is generated.")
    flat = [row | row.pop("values", {}) for row in rows]
    hidden = ("id", "url", "summary", "opened_at", "values", "type" * (kind != "actions"))
    columns = [name for name in dict.fromkeys(name for row in flat for name in row) if name not in hidden]
    nothing = f"No {kind} of {instrument.symbol} were known then; `tradetape data list` shows what is stored."
    show_table(columns, [[row.get(name) for name in columns] for row in flat], nothing)


def _read(path: Path) -> bytes:
    _require_within_limit(path, path.stat().st_size)
    return path.read_bytes()


def _pack(folder: Path) -> bytes:
    files = [path for path in sorted(folder.rglob("*")) if path.suffix in _DATA_SUFFIXES and path.is_file()]
    _require_within_limit(folder, sum(path.stat().st_size for path in files))
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1, dereference=True) as tar:
        for path in files:
            tar.add(path, f"{folder.resolve().name}/{path.relative_to(folder)}")
    return packed.getvalue()


def _require_within_limit(path: Path, size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        limit = MAX_UPLOAD_BYTES // 1024**2
        message = f"{path} is {size / 1024**2:,.0f} MiB and the limit is {limit}; import it in parts."
        raise TooLarge("too_large", message)


@contextmanager
def _busy(doing: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(doing)):
        yield


def _show_import(view: ImportView) -> None:
    added = ", ".join(f"{count:,} {kind}" for kind, count in view.added.items() if kind != "profile")
    show(f"Read {view.symbols} symbols from {view.source}. Added: {added or 'nothing'}.")
    if view.unchanged:
        show(f"Already stored: {view.unchanged:,} items.")
    for each in view.withheld:
        show(f"Withheld: {each.count:,} {each.message}.")
