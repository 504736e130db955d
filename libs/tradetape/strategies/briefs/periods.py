"""From statements as filed to comparable quarters. What is derived is marked, and what is absent stays so."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal

from tradetape.events.market import Split, Statement
from tradetape.strategies.briefs.adjusting import split_ratio

# Figures that add up over a period. The others are as of its end, except for the average share count.
FLOWS = frozenset({"revenue", "gross_profit", "operating_income", "net_income", "eps", "operating_cash_flow"})
_DAY = timedelta(days=1)


@dataclass
class Quarter:
    start: date
    end: date
    known_at: datetime
    values: dict[str, Decimal] = field(default_factory=dict)
    derived: set[str] = field(default_factory=set)


def in_todays_shares(statement: Statement, splits: Sequence[Split], today: date) -> Statement:
    """A filing already reflects the splits before it, so only later ones change its per-share figures."""
    ratio = split_ratio(splits, statement.known_at.date(), today)
    scale = {"eps": 1 / ratio, "shares": ratio}
    values = {name: value * scale.get(name, 1) for name, value in statement.values.items()}
    return Statement(known_at=statement.known_at, start=statement.start, end=statement.end, values=values)


def quarters(statements: Sequence[Statement]) -> list[Quarter]:
    """Oldest first. A quarter filed only inside a longer period is that period less its earlier part."""
    found = {
        each.end: Quarter(each.start, each.end, each.known_at, dict(each.values))
        for each in statements
        if _is_quarter(each.start, each.end)
    }
    for whole in sorted(statements, key=lambda each: each.end):
        if _is_quarter(whole.start, whole.end):
            continue
        for name in FLOWS & whole.values.keys():
            if earlier := _earlier_part(whole, name, statements, list(found.values())):
                end, amount = earlier
                quarter = found.setdefault(whole.end, Quarter(end + _DAY, whole.end, whole.known_at))
                if name not in quarter.values:
                    quarter.values[name] = whole.values[name] - amount
                    quarter.derived.add(name)
    return sorted(found.values(), key=lambda quarter: quarter.end)


def trailing_year(name: str, statements: Sequence[Statement], periods: Sequence[Quarter]) -> Decimal | None:
    """A flow over the twelve months to the latest period's end: a filed year, or four quarters in a row."""
    end = max(each.end for each in statements)
    for each in statements:
        if each.end == end and _is_year(each.start, each.end) and name in each.values:
            return each.values[name]
    last = periods[-4:]
    if len(last) < 4 or last[-1].end != end or not _is_year(last[0].start, end):
        return None
    return sum((q.values[name] for q in last), Decimal(0)) if all(name in q.values for q in last) else None


def year_before(quarter: Quarter, periods: Sequence[Quarter]) -> Quarter | None:
    return next((each for each in periods if _is_year(each.end, quarter.end)), None)


def _earlier_part(
    whole: Statement, name: str, statements: Sequence[Statement], periods: Sequence[Quarter]
) -> tuple[date, Decimal] | None:
    """Where the part before `whole`'s last quarter ends, and its amount."""
    for part in statements:
        if part.start == whole.start and _is_quarter(part.end, whole.end) and name in part.values:
            return part.end, part.values[name]
    by_start = {each.start: each for each in periods if name in each.values}
    end, amount = whole.start - _DAY, Decimal(0)
    while (following := by_start.get(end + _DAY)) and following.end < whole.end:
        end, amount = following.end, amount + following.values[name]
    return (end, amount) if _is_quarter(end, whole.end) else None


def _is_quarter(start: date, end: date) -> bool:
    # Fiscal quarters run from twelve to seventeen weeks.
    return 80 <= (end - start).days <= 120


def _is_year(start: date, end: date) -> bool:
    return 355 <= (end - start).days <= 375
