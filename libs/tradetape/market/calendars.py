"""Trading sessions, with holidays and early closes, from exchange-calendars."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache

from tradetape.errors import BadInput
from tradetape.market.markets import Market, markets

FIRST_DAY = date(1990, 1, 1)


@dataclass(frozen=True)
class Hours:
    day: date
    opens_at: datetime
    closes_at: datetime


class Calendar:
    def __init__(self, sessions: list[Hours]) -> None:
        self._sessions = sessions
        self._by_day = {session.day: session for session in sessions}

    def on(self, day: date) -> Hours | None:
        return self._by_day.get(day)

    def closed_between(self, after: datetime, through: datetime) -> list[Hours]:
        return self._sessions[self._closed_by(after) : self._closed_by(through)]

    def last_closed(self, instant: datetime) -> Hours:
        if count := self._closed_by(instant):
            return self._sessions[count - 1]
        raise BadInput("bad_date", f"Calendars begin on {self._sessions[0].day}; choose a later date.")

    def next_to_open(self, instant: datetime) -> Hours:
        return self._sessions[bisect_right(self._sessions, instant, key=lambda session: session.opens_at)]

    def _closed_by(self, instant: datetime) -> int:
        return bisect_right(self._sessions, instant, key=lambda session: session.closes_at)


def calendar_of(market: Market) -> Calendar:
    return _load(market.calendar)


def warm_up() -> None:
    """Loading takes about a second, which a service should spend before it says that it is ready."""
    calendar_of(markets()["US"])


@cache
def _load(code: str) -> Calendar:
    import exchange_calendars

    last_day = datetime.now(UTC).date() + timedelta(days=3 * 365)
    schedule = exchange_calendars.get_calendar(code, start=str(FIRST_DAY), end=str(last_day)).schedule
    opens, closes = (schedule[column].dt.to_pydatetime() for column in ("open", "close"))
    return Calendar([Hours(*row) for row in zip(schedule.index.date, opens, closes, strict=True)])
