import json
from decimal import Decimal

import pytest

from tradetape.events.calls import Reply
from tradetape.strategies.allocation import read_allocation
from tradetape.strategies.answers import Unreadable


def read(*positions):
    rows = [dict(zip(("symbol", "rating", "weight"), each, strict=True)) for each in positions]
    return read_allocation(Reply(text=json.dumps({"thesis": "A view.", "positions": rows})), ["A", "B"])[1]


def test_each_instrument_gets_its_weight_and_a_hold_gets_none():
    found = read(("b", "hold", None), ("A", "Buy", "12.5%"))
    assert [(symbol, each.weight) for symbol, each in found.items()] == [("A", Decimal("0.125")), ("B", None)]


@pytest.mark.parametrize(
    ("positions", "words"),
    [
        ([("A", "Buy", 0.5)], "no position for B"),
        ([("A", "Buy", 0.6), ("B", "Buy", 0.6)], "come to 1.200"),
        ([("A", "Buy", 50), ("B", "Hold", None)], "not a fraction"),
        ([("A", "Buy", "NaN"), ("B", "Hold", None)], "not a fraction"),
        ([("A", "Buy", None), ("B", "Hold", None)], "gives it no weight"),
        ([("A", "Buy", 0.1), ("C", "Buy", 0.1)], "not one of those"),
        ([("A", "Buy", 0.1), ("A", "Buy", 0.2), ("B", "Hold", None)], "more than one position"),
    ],
)
def test_an_answer_that_is_not_whole_and_possible_is_unreadable(positions, words):
    with pytest.raises(Unreadable, match=words):
        read(*positions)
