"""What evidence pins, and how an account can differ from it."""

from typing import Literal

from msgspec import Struct

from tradetape.events.accounts import Limits, Policy
from tradetape.events.strategies import Terms
from tradetape.promotion.diffing import Change, diff

Pin = Literal["strategy", "models", "data", "policy", "limits", "costs"]

_COSTS = ("fee_bps", "slippage_bps")


class Drift(Struct, frozen=True, kw_only=True):
    """Something that evidence pinned is no longer so."""

    pin: Pin
    message: str


def account_drift(terms: Terms, account_id: str, policy: Policy, limits: Limits) -> list[Drift]:
    def drift(pin: Pin, change: Change) -> Drift:
        now, then = ("none" if each is None else each for each in (change.after, change.before))
        return Drift(pin=pin, message=f"{change.path} is {now} on the account {account_id}, and was tested at {then}")

    of_policy = [drift("costs" if each.path in _COSTS else "policy", each) for each in diff(terms.policy, policy)]
    return of_policy + [drift("limits", each) for each in diff(terms.limits, limits)]
