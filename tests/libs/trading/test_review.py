from pytest import approx

from tests.support.builders import bar
from tests.support.trading import DAYS, FREE, Paper
from tradetape.events.accounts import TradeClosed
from tradetape.trading.review import review


def closed(*last_bar):
    paper = Paper(**FREE)
    paper.propose(stop=95, target=110)
    paper.play(DAYS[0], 101, 104, 98)
    paper.play(DAYS[1], *last_bar)
    return paper.only(TradeClosed)


def test_a_review_sets_the_outcome_against_the_plan_and_the_market():
    seen = review(closed(105, 112), "SPY", [bar(DAYS[0], 500), bar(DAYS[1], 501, close=510)])
    assert (seen.profit, seen.planned_reward_to_risk, seen.r_multiple) == (900, 2, 1.8)
    assert (seen.net_return, seen.entry_slippage) == approx((9 / 101, 0.01))
    assert (seen.best_excursion, seen.worst_excursion) == approx((9 / 101, -3 / 101))
    assert (seen.market_return, seen.excess_return) == approx((0.02, 9 / 101 - 0.02))
    assert seen.summary == "Reached its target on bar 2 of 20: +8.91% after costs, while SPY moved +2.00%."


def test_an_exit_at_the_open_is_set_against_the_markets_open():
    seen = review(closed(90), "SPY", [bar(DAYS[0], 500), bar(DAYS[1], 495, close=600)])
    assert seen.market_return == approx(-0.01)


def test_a_market_without_those_days_is_unknown_and_not_zero():
    seen = review(closed(100, 111, 94), "SPY", [bar(DAYS[0], 500), bar(DAYS[2], 510)])
    assert seen.market_return is seen.excess_return is None
    assert "is unknown" in seen.summary
    assert "the stop is assumed" in seen.summary
