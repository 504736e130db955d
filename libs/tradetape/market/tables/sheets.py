"""From CSV, Excel, JSON or Parquet to rows of cells, each with the line that a user would find it on."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import msgspec

from tradetape.errors import BadInput, TooLarge

MAX_ROWS = 1_000_000
MAX_COLUMNS = 2_000
MAX_WORKBOOK_BYTES = 512 * 1024**2

_SEPARATORS = ("\t", ";", "|", ",")
_SAMPLE_LINES = 50
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
# An X archive is JSON behind an assignment.
_JSON = re.compile(r'\s*(?:window\.[\w.]+ *= *)?(?=\{\s*["}]|\[\s*[{\]])')

Line = tuple[int, list[Any]]


@dataclass(frozen=True)
class Sheet:
    """Empty rows are left out. `separator` is None where the format gives numbers a type of their own."""

    name: str
    rows: list[Line]
    unit: str = "line"
    separator: str | None = None


def read_sheets(name: str, content: bytes, encoding: str | None = None) -> list[Sheet]:
    """The content decides the format, as a file's name often lies."""
    if content.startswith(b"PAR1"):
        return [_parquet(name, content)]
    if content.startswith((b"PK\x03\x04", _OLD_EXCEL)):
        return _workbook(name, content)
    try:
        text = content.decode(encoding or "utf-8-sig")
    except (UnicodeError, LookupError):
        remedy = "save it as UTF-8, or name its encoding, as in --encoding gbk"
        raise BadInput("bad_encoding", f"{name} is not {encoding or 'UTF-8'} text; {remedy}.") from None
    if found := _JSON.match(text):
        try:
            return [_json(name, text[found.end() :], text.count("\n", 0, found.end()))]
        except RecursionError:
            raise BadInput("bad_file", f"{name} is nested too deeply to be a table; export it again.") from None
    return [_csv(name, text)]


def _csv(name: str, text: str) -> Sheet:
    separator = max(_SEPARATORS, key=lambda each: _regularity(text, each))
    written = io.StringIO(text, newline=None).readlines()
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    reader, begins_at = parse(written), 1

    def lines() -> Iterator[Line]:
        nonlocal begins_at
        for cells in reader:
            if reader.line_num > begins_at:
                # A quote that is never closed would swallow the later rows, and give them this row's date.
                next(parse(written[begins_at - 1 : reader.line_num], strict=True))
            yield begins_at, [cell.strip() for cell in cells]
            begins_at = reader.line_num + 1

    try:
        return Sheet(name, _filled(name, lines()), separator=separator)
    except csv.Error as error:
        raise BadInput("bad_row", f"{name} line {begins_at}: {error}; check its quotes.") from None


def _regularity(text: str, separator: str) -> tuple[bool, int, int]:
    """How many of the first lines a separator cuts equally. Commas in numbers and dates miss the header."""
    reader = csv.reader(io.StringIO(text[:65536], newline=None), delimiter=separator, skipinitialspace=True)
    rows = [cells for cells in islice(reader, _SAMPLE_LINES) if len(cells) > 1]
    count, width = max(((count, width) for width, count in Counter(map(len, rows)).items()), default=(0, 0))
    headed = any(len(cells) == width and not any(cell[:1].isdigit() for cell in cells) for cells in rows)
    return headed and count > 1 and width > 2, count, width


def _json(name: str, text: str, lines_before: int) -> Sheet:
    records: list[tuple[int, Any]] = []
    try:
        records, unit = list(enumerate(_records(msgspec.json.decode(text)), start=1)), "item"
    except msgspec.DecodeError:
        unit = "line"
        for number, line in enumerate(io.StringIO(text, newline=None), start=1 + lines_before):
            try:
                records += [(number, each) for each in _records(msgspec.json.decode(line))] if line.strip() else []
            except msgspec.DecodeError as error:
                raise BadInput("bad_row", f"{name} line {number}: {error}; mend or remove it.") from None
    flat = [(number, _flattened(_unwrapped(record), "", {})) for number, record in records]
    header = list(dict.fromkeys(key for _, record in flat for key in record))
    _require_size(name, len(flat), len(header))
    rows = [(number, [record.get(key) for key in header]) for number, record in flat]
    return Sheet(name, _filled(name, [(0, header), *rows]), unit)


def _records(document: Any) -> list[Any]:
    """An API's reply keeps its rows under one key."""
    while isinstance(document, dict):
        inner = [document[key] for key in ("data", "items", "results", "children", "observations") if key in document]
        if not inner or not isinstance(inner[0], dict | list):
            return [document]
        document = inner[0]
    return document if isinstance(document, list) else [document]


def _unwrapped(record: Any) -> Any:
    inner = record.get("tweet", record.get("data")) if isinstance(record, dict) else None
    return inner if isinstance(inner, dict) else record


def _flattened(value: Any, path: str, flat: dict[str, Any]) -> dict[str, Any]:
    if isinstance(value, dict):
        for key, inner in value.items():
            _flattened(inner, f"{path}.{key}" if path else key, flat)
    else:
        flat[path] = value
    return flat


def _parquet(name: str, content: bytes) -> Sheet:
    import polars as pl

    try:
        frame = pl.read_parquet(content, n_rows=MAX_ROWS + 1, parallel="none")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise BadInput("bad_file", f"{name} is not a whole Parquet file; export it again.") from None
    _require_size(name, *frame.shape)
    # Read as a double, the 32-bit 0.1 would be 0.10000000149.
    frame = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
    rows = [(number, list(cells)) for number, cells in enumerate(frame.iter_rows(), start=1)]
    return Sheet(name, _filled(name, [(0, frame.columns), *rows]), "row")


def _workbook(name: str, content: bytes) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if not content.startswith(_OLD_EXCEL):
            with zipfile.ZipFile(io.BytesIO(content)) as parts:
                if sum(part.file_size for part in parts.infolist()) > MAX_WORKBOOK_BYTES:
                    limit = MAX_WORKBOOK_BYTES // 1024**2
                    raise TooLarge("too_large", f"{name} expands past {limit} MiB; import it in parts.")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        grids = {title: book.get_sheet_by_name(title).to_python(skip_empty_area=False) for title in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile, OSError):
        raise BadInput("bad_file", f"{name} is not a whole workbook; save it again, without a password.") from None
    return [
        Sheet(name if len(grids) == 1 else f"{name} sheet {title!r}", _filled(name, enumerate(grid, start=1)), "row")
        for title, grid in grids.items()
    ]


def _filled(name: str, lines: Iterable[Line]) -> list[Line]:
    rows = list(islice((line for line in lines if any(cell not in ("", None) for cell in line[1])), MAX_ROWS + 2))
    _require_size(name, len(rows) - 1, 0)
    return rows


def _require_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise TooLarge("too_large", f"{name} has over {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns; split it.")
