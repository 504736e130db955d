import pytest

from tests.support.builders import US, day
from tradetape.evaluation.plans import decision_sessions
from tradetape.market.calendars import calendar_of


@pytest.mark.parametrize(
    ("every", "days"),
    [
        ("week", ["03-22", "03-28"]),
        ("month", ["03-28"]),
        ("day", ["03-22", "03-25", "03-26", "03-27", "03-28", "04-01"]),
    ],
)
def test_a_period_ends_on_its_last_session_and_one_that_is_cut_short_has_no_date(every, days):
    sessions = calendar_of(US).closed_between(US.start_of(day("2024-03-01")), US.end_of(day("2024-05-31")))
    found = decision_sessions(sessions, day("2024-03-22"), day("2024-04-01"), every)
    assert [f"{each.day:%m-%d}" for each in found] == days
