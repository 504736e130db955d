from hypothesis import given
from hypothesis import strategies as st

from tradetape.events.values import RATINGS
from tradetape.strategies.agreement import tally

FIVE = dict(zip("abcde", ["Buy", "Buy", "Hold", "Sell", "Buy"], strict=True))


def test_three_of_five_is_thirty_percent_of_pairs_and_too_few_for_a_rule_of_four():
    result = tally(FIVE, 4)
    assert (result.rating, result.agreeing, result.agreeing_pairs, result.traded_run_id) == ("Buy", 3, 0.3, None)
    assert tally(FIVE, 3).traded_run_id == "a"


def test_failures_agree_with_nobody():
    result = tally({"a": None, "b": None, "c": "Hold"}, 2)
    assert (result.ratings, result.agreeing, result.agreeing_pairs, result.traded_run_id) == ({"Hold": 1}, 1, 0, None)


@given(st.lists(st.sampled_from([*RATINGS, None]), min_size=2, max_size=9))
def test_a_run_is_traded_only_if_a_majority_shares_its_rating(ratings):
    quorum = len(ratings) // 2 + 1
    traded = tally({str(number): rating for number, rating in enumerate(ratings)}, quorum).traded_run_id
    winners = {rating for rating in RATINGS if ratings.count(rating) >= quorum}
    assert winners == (set() if traded is None else {ratings[int(traded)]})
