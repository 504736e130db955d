"""Answers about closed trades."""

from msgspec import Struct

from tradetape.events.accounts import TradeClosed, TradeReviewed


class ReviewView(Struct, frozen=True, kw_only=True):
    """`trade` has the plan and the outcome, and `review` what is made of them."""

    position: int
    trade: TradeClosed
    review: TradeReviewed
