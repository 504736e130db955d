from decimal import Decimal

import pytest
from msgspec.structs import replace

from tests.support.builders import ACME, bar
from tests.support.trading import DAYS, FREE, Paper
from tradetape.events.accounts import OrderApproved

PLAN = {"stop": 95, "target": 110}


def figures(refused):
    return [(each.code, each.observed, each.limit) for each in refused.refusals]


def test_an_approval_sizes_whole_lots_and_reserves_their_cost():
    paper = Paper()
    order = paper.propose(price=101, stop="95.004", target=110)
    assert (order.quantity, order.stop, order.horizon, order.reserved) == (99, 95, 20, Decimal("10002.00"))
    assert paper.account.free_cash == Decimal("89998.00")


@pytest.mark.parametrize(
    ("account", "proposal", "expected"),
    [
        ({}, PLAN | {"last_bar": None}, ("no_price", None, None)),
        ({}, PLAN | {"last_bar": bar("2024-02-29", 100)}, ("stale_price", 24, 0)),
        ({}, {"stop": 95}, ("missing_level", 1, 2)),
        ({}, {}, ("missing_level", 0, 2)),
        ({}, {"price": "52.40", "stop": 55, "target": 60}, ("stop_wrong_side", 55, Decimal("52.40"))),
        ({}, {"entry": 97, "stop": 98, "target": 110}, ("stop_wrong_side", 98, 97)),
        ({}, {"stop": 95, "target": 100}, ("target_wrong_side", 100, 100)),
        ({}, PLAN | {"entry": 106}, ("entry_drift", Decimal("0.06"), Decimal("0.05"))),
        ({}, {"price": 20_000, "stop": 19_000, "target": 22_000}, ("below_lot", 0, 1)),
        ({"order_notional": Decimal(30_000)}, PLAN, ("order_size", 30_000, 25_000)),
        ({"cash": 9_000}, {"stop": 99, "target": 110}, ("insufficient_cash", 10_000, 9_000)),
        ({}, {"stop": 70, "target": 110}, ("risk_at_stop", 3_000, 2_500)),
    ],
)
def test_each_rule_refuses_with_its_code_and_both_figures(account, proposal, expected):
    paper = Paper(**FREE, **account)
    assert figures(paper.propose(**proposal)) == [expected]
    assert not paper.account.working


def test_one_refusal_names_every_broken_rule():
    refused = Paper(cash=1_000).propose(stop=50, target=90)
    assert [each.code for each in refused.refusals] == ["target_wrong_side", "insufficient_cash", "risk_at_stop"]


def test_a_symbol_has_one_trade_at_a_time():
    paper = Paper()
    paper.propose(**PLAN)
    assert figures(paper.propose(**PLAN)) == [("order_working", 2, 1)]
    paper.play(DAYS[0], 100)
    assert figures(paper.propose(on=DAYS[0], **PLAN)) == [("trade_open", 2, 1)]


def test_two_decisions_cannot_spend_the_same_cash():
    paper = Paper(cash=15_000, **FREE)
    assert isinstance(paper.propose(stop=99, target=110), OrderApproved)
    second = paper.propose(instrument=replace(ACME, symbol="BOLT"), stop=99, target=110)
    assert figures(second) == [("insufficient_cash", 10_000, 5_000)]


@pytest.mark.parametrize(
    ("rating", "code"), [("Hold", "hold"), ("Underweight", "nothing_held"), ("Sell", "nothing_held")]
)
def test_a_decision_that_asks_for_nothing_is_skipped(rating, code):
    assert Paper().propose(rating, **PLAN).code == code
