"""What a brief is computed from: data that the gateway has already cut off at the run's instant."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import TypeVar
from zoneinfo import ZoneInfo

from tradetape.events.data import Supply
from tradetape.events.instrument import Instrument
from tradetape.events.market import Datum, Kind
from tradetape.strategies.queries import Brief

D = TypeVar("D", bound=Datum)

UNAVAILABLE = "unavailable"


@dataclass(frozen=True)
class Snapshot:
    instrument: Instrument
    market_name: str
    zone: ZoneInfo
    benchmark: str
    as_of: datetime
    # The sessions of the past year that had closed by `as_of`, whether or not they have a bar.
    sessions: Sequence[date]
    data: Mapping[str, Sequence[Datum]]
    supplies: Sequence[Supply] = ()

    def of(self, kind: type[D], symbol: str | None = None) -> list[D]:
        return [each for each in self.data.get(symbol or self.instrument.symbol, ()) if isinstance(each, kind)]

    def local(self, instant: datetime) -> str:
        return f"{instant.astimezone(self.zone):%Y-%m-%d %H:%M}"

    def lacking(self, title: str, kind: Kind, if_empty: str) -> Brief:
        """The brief for no data. An outage or an absent source must not read as "there was none"."""
        for supply in self.supplies:
            if (supply.symbol, supply.kind) == (self.instrument.symbol, kind) and supply.cause:
                return Brief(title=title, state=supply.state, text=supply.cause)
        return Brief(title=title, state="empty", text=if_empty)


def figures(lines: Mapping[str, str]) -> str:
    return "\n".join(f"- {label}: {value}" for label, value in lines.items())


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def price(value: Decimal | float) -> str:
    return f"{value:.2f}" if value == 0 or not -1 < value < 1 else f"{value:#.4g}"


def quoted(text: str, max_chars: int) -> str:
    """Outside text as one string in quotes, so that it cannot pose as a line of the brief."""
    line = " ".join(text.split())
    return json.dumps(line if len(line) <= max_chars else line[: max_chars - 1] + "…", ensure_ascii=False)
