"""Finding a table's header and columns in a sheet, and reading its cells with errors that name their line."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tradetape.errors import BadInput
from tradetape.events.data import FileOptions
from tradetape.market.tables import cells
from tradetape.market.tables.sheets import Line, Sheet, read_sheets

T = TypeVar("T")
# Each column's name in the program, and the headings that it may have in a file, best first.
Columns = Mapping[str, Sequence[str]]

MAX_ROWS_ABOVE_HEADER = 30
_NO_OPTIONS = FileOptions()


@lru_cache(maxsize=4096)
def heading(text: str) -> str:
    """A heading without its case, spaces, punctuation or unit, so that "Close (USD)" is "close"."""
    bare = re.sub(r"(?<=.)[(\[].*[)\]]", "", cells.folded(text))
    return re.sub(r"[^\w%]|_", "", bare.casefold())


def read_table(
    name: str, content: bytes, columns: Columns, required: Collection[str], options: FileOptions = _NO_OPTIONS
) -> "Table":
    """The first table in a file that has the required columns. Options settle dates, decimals, zone and encoding."""
    for sheet in read_sheets(name, content, options.encoding):
        if table := find_table(sheet, columns, required, options):
            return table
    wanted = ", ".join(columns[each][0] for each in required)
    raise BadInput("no_header", f"{name} has no header row with the columns {wanted}; add one, or rename them.")


def find_table(
    sheet: Sheet, columns: Columns, required: Collection[str], options: FileOptions = _NO_OPTIONS
) -> "Table | None":
    for index, (_, header) in enumerate(sheet.rows[:MAX_ROWS_ABOVE_HEADER]):
        headings = [heading(cell) if isinstance(cell, str) and len(cell) < 100 else "" for cell in header]
        places: dict[str, int] = {}
        for column, names in columns.items():
            free = (headings.index(key) for name in names if (key := heading(name)) in headings)
            if (place := next((each for each in free if each not in places.values()), None)) is not None:
                places[column] = place
        if places and places.keys() >= set(required):
            return Table(sheet, index, places, options)
    return None


class Table:
    def __init__(self, sheet: Sheet, header_index: int, places: dict[str, int], options: FileOptions) -> None:
        self.sheet, self.places, self.options = sheet, places, options
        line, self.header = sheet.rows[header_index]
        self.headings = [heading(cells.folded(cell)) for cell in self.header]
        for place in places.values():
            if self.headings.count(self.headings[place]) > 1 and self.header.count(self.header[place]) > 1:
                message = f"{sheet.name} {sheet.unit} {line} has two columns {self.header[place]!r}; remove one."
                raise BadInput("bad_header", message)
        self._lines = self._body(sheet.rows[header_index + 1 :])

    def __contains__(self, column: str) -> bool:
        return column in self.places

    def __iter__(self) -> Iterator["Row"]:
        return (Row(self, line, values) for line, values in self._lines)

    def has_heading(self, *names: str) -> bool:
        return any(heading(name) in self.headings for name in names)

    @cached_property
    def mark(self) -> cells.Mark | None:
        """The decimal mark. Where the cells disagree the commoner stands, so that the odd one is named."""
        if self.options.decimal:
            return self.options.decimal
        if self.sheet.separator in (",", None) and not any(isinstance(c, str) and "," in c for c in self._cells()):
            return "point"
        used = cells.marks_used({cell for cell in self._cells() if isinstance(cell, str)})
        if len(used) > 1:
            used = {max(sorted(used), key=lambda mark: sum(mark in cells.marks_used([c]) for c in self._cells()))}
        # A program that separates with commas does not use them for decimals, unless its cells say so.
        return used.pop() if used else "point" if self.sheet.separator in (",", None) else None

    @cached_property
    def order(self) -> cells.Order | None:
        if self.options.dates:
            return self.options.dates
        # With both orders in one file, the first stands and the other's row is named.
        return next((found.pop() for cell in self._cells() if (found := cells.orders_used([cell]))), None)

    @cached_property
    def zone(self) -> ZoneInfo | None:
        try:
            return ZoneInfo(self.options.zone) if self.options.zone else None
        except (ZoneInfoNotFoundError, ValueError, OSError):
            message = f"There is no time zone {self.options.zone!r}; write it as America/New_York or UTC."
            raise BadInput("bad_zone", message) from None

    def _cells(self) -> Iterator[Any]:
        return (values[place] for _, values in self._lines for place in self.places.values() if place < len(values))

    def _body(self, lines: list[Line]) -> list[Line]:
        """Without a row of units at the top, a repeated header, or a total or a remark at the end."""
        body = [line for line in lines if line[1] != self.header]
        if len(body) > 1 and not any(map(_has_digit, body[0][1])) and sum(map(_is_figure, body[1][1])) > 1:
            del body[0]
        while body and _is_footer([cells.folded(cell) for cell in body[-1][1] if cell not in ("", None)], self.header):
            del body[-1]
        return body


@dataclass(slots=True)
class Row:
    """Each reader gives None for a blank cell or an absent column, and raises BadInput for a bad one."""

    table: Table
    line: int
    values: list[Any]

    def raw(self, column: str) -> Any:
        width = len(self.table.header)
        if len(self.values) > width and any(cell not in ("", None) for cell in self.values[width:]):
            raise self.fault("it has more cells than the header; put quotes around a cell that holds the separator")
        place = self.table.places.get(column)
        return self.values[place] if place is not None and place < len(self.values) else None

    def text(self, column: str) -> str:
        cell = self.raw(column)
        if isinstance(cell, float):
            cell = None if cell != cell else int(cell) if cell.is_integer() else cell
        text = ", ".join(map(str, cell)) if isinstance(cell, list) else "" if cell is None else str(cell)
        return text.replace("\x00", "").strip()

    def number(self, column: str) -> Decimal | None:
        """Takes grouping, currency signs, brackets for a minus, K, M and B, and 5% as 0.05."""
        cell = self.raw(column)
        if isinstance(cell, str) and self.table.mark == "point" and cells.TIDY.fullmatch(cell):
            return Decimal(cell)
        value = self._read(column, lambda cell: cells.number(cell, self.table.mark))
        return None if value is None else Decimal(f"{value.normalize():f}")

    def moment(self, column: str, clock: str | None = None) -> cells.Moment | None:
        """A date or a time as written, with its time of day from the column `clock` if there is one."""
        found = self._read(
            column, lambda cell: cells.moment(cell, self.table.order if cells.ends_in_year(cell) else None)
        )
        if found and clock and (at := self._read(clock, cells.clock)) is not None:
            found = datetime.combine(found, at)
        # Spreadsheets and data frames keep a plain date as its midnight.
        if isinstance(found, datetime) and found.tzinfo is None and found.time() == time.min:
            return found.date()
        return found

    def day(self, column: str) -> date | None:
        found = self.moment(column)
        return found.date() if isinstance(found, datetime) else found

    def instant(self, column: str, moment: cells.Moment) -> datetime:
        """A moment in UTC. One with no zone takes it from its column's heading or the options, or is refused."""
        found = moment if isinstance(moment, datetime) else datetime.combine(moment, time.min)
        if found.tzinfo is None:
            named_utc = re.search(r"(?:utc|gmt)\W*$", str(self.table.header[self.table.places[column]]), re.I)
            if not (zone := self.table.zone or (UTC if named_utc else None)):
                raise self.fault(f"{found} has no time zone; name it, as in --zone America/New_York", "no_zone")
            # Of an hour that a change of clocks repeats, the later one cannot be too early.
            found = found.replace(tzinfo=zone, fold=1)
        return found.astimezone(UTC)

    def required(self, column: str, read: Callable[[str], T | None]) -> T:
        if (value := read(column)) is None or value == "":
            raise self.fault(f"its {column} is missing; fill it in, or remove the row")
        return value

    def fault(self, cause: str, code: str = "bad_row") -> BadInput:
        return BadInput(code, f"{self.table.sheet.name} {self.table.sheet.unit} {self.line}: {cause}.")

    def _read(self, column: str, parse: Callable[[Any], T]) -> T | None:
        if (cell := self.raw(column)) is None or cells.is_blank(cell):
            return None
        try:
            return parse(cell)
        except cells.Ambiguous as error:
            raise self.fault(f"{column} {str(cell)[:40]!r} {error}", "ambiguous") from None
        except ValueError as error:
            raise self.fault(f"{column} {str(cell)[:40]!r} {error}; mend or remove the row") from None


def _has_digit(cell: object) -> bool:
    return any(character.isdigit() for character in cells.folded(cell))


def _is_figure(cell: object) -> bool:
    return bool(re.match(r"\W*\d", cells.folded(cell)))


def _is_footer(filled: list[str], header: list[Any]) -> bool:
    first = filled[0].casefold()
    remark = len(filled) == 1 < len(header) and not first[:1].isdigit() and not first.replace(".", "").isalnum()
    return remark or first.rstrip(":") in ("total", "totals", "grand total", "sum", "合计")
