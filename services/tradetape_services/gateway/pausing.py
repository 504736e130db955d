"""A call that a budget has no room for: whether it should wait or its run pause, and what would let it go on."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import ROUND_CEILING, Decimal

from tradetape.events.calls import Charge
from tradetape.events.runs import RunPaused
from tradetape.events.values import Failure
from tradetape.models import prices
from tradetape.models.config import Config
from tradetape.models.providers import RULES, split
from tradetape.store.budgets import Cap, Spend
from tradetape.views.runs import RunView
from tradetape_services.gateway.pinned import Pinned

# Above the size of any preset's prompt, in the bytes that a reservation counts.
AMPLE_PROMPT_TOKENS = 24_000


def exhausted(full: Sequence[Spend], caps: Mapping[str, Cap], wanted: Charge) -> list[Spend]:
    """The budgets that would lack room even with nothing reserved. With none, the call need only wait."""

    def lacks_room(spend: Spend, cap: Cap) -> bool:
        if wanted.tokens:
            return cap.tokens is not None and spend.charged_tokens + wanted.tokens > cap.tokens
        return cap.usd is not None and spend.charged_usd + wanted.usd > cap.usd

    return [spend for spend in full if lacks_room(spend, caps[spend.scope])]


def enough_to_finish(config: Config, run: Pinned, view: RunView, wanted: Charge, now: datetime) -> Decimal:
    """What is spent, plus a generous worst case for each answer that is still to come."""
    total = view.charged_usd + wanted.usd
    for agent in view.agents:
        choice = run.model_for(agent.name)
        if choice.model != RULES and agent.state != "abstained":
            limit = choice.max_output_tokens or split(choice.model)[0].max_output_tokens
            worst = prices.worst_case(config, choice.model, AMPLE_PROMPT_TOKENS, limit, now, now) or 0
            total += worst * (agent.rounds - agent.round + (agent.state != "done"))
    return total.quantize(Decimal("0.01"), ROUND_CEILING)


def pause(run: Pinned, spent: Sequence[Spend], caps: Mapping[str, Cap], wanted: Charge, enough: Decimal) -> RunPaused:
    # The day's comes first: consent to pass it also sets a new run budget.
    spend = min(spent, key=lambda each: each.scope)
    kind, cap, resume = spend.scope.partition(":")[0], caps[spend.scope], f"tradetape runs resume {run.run_id}"
    if wanted.tokens:
        message = (
            f"Models without a price have used {spend.charged_tokens:,} of today's {cap.tokens:,} tokens, and the next "
            f"call may take {wanted.tokens:,}; raise the cap with `tradetape budget --daily-tokens N`, then: {resume}"
        )
        return RunPaused(failure=Failure(code="out_of_budget", message=message), budget="tokens", suggested_usd=None)
    figures = f"{_usd(spend.charged_usd)} of {_usd(cap.usd)} is spent, and the next call may cost {_usd(wanted.usd)}"
    if kind == "grid":
        failure = Failure(code="out_of_budget", message=f"The grid's budget has no room: {figures}.")
        return RunPaused(failure=failure, budget="grid", suggested_usd=None)
    if kind == "session":
        failure = Failure(code="out_of_budget", message=f"The session's budget for today has no room: {figures}.")
        return RunPaused(failure=failure, budget="session", suggested_usd=None)
    whose, remedy = ("The run's", "Its paid work is kept. To continue")
    if kind == "day":
        whose, remedy = "Today's", "`tradetape budget --daily USD` raises it. To let this run alone go past it"
    message = f"{whose} budget has no room: {figures}. {remedy}: {resume} --budget {enough}"
    failure = Failure(code="out_of_budget", message=message)
    return RunPaused(failure=failure, budget="day" if kind == "day" else "run", suggested_usd=enough)


def _usd(amount: Decimal | None) -> str:
    return f"${amount:.2f}" if amount is not None and amount == round(amount, 2) else f"${amount:.4f}"
