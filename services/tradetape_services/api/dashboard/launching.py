"""The form that starts a run. A refusal comes back on the form, with all that was typed."""

import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from litestar import get, post

from tradetape import settings
from tradetape.errors import Problem
from tradetape.runtime import Service
from tradetape.strategies import loading, variants
from tradetape.strategies.graph import MAX_ROUNDS
from tradetape.web import AnyRequest
from tradetape.wire.models import ModelsView
from tradetape.wire.runs import MAX_REPEATS, RunCommand
from tradetape_services.api import models
from tradetape_services.api.common import Services
from tradetape_services.api.dashboard.rendering import Form, Page, checked, go_to, render
from tradetape_services.api.submitting import submit

_SEPARATORS = re.compile(r"[\s,;，、；]+")


@get("/new")
async def new_run(service: Services, request: AnyRequest) -> Page:
    return await form_page(service, request, "new_run", estimate=None, no_estimate=Problem("x", "x"))


@post("/new")
async def start_run(service: Services, request: AnyRequest) -> Page:
    form = await Form.of(request)
    try:
        run_ids = await submit(service, run_command(form), form.get("key"))
    except Problem as problem:
        return await form_page(service, request, "new_run", problem, estimate=None, no_estimate=problem)
    return go_to(f"/runs/{run_ids[0]}" if len(run_ids) == 1 else "/runs")


def symbols_of(form: Form) -> list[str]:
    return [each for each in _SEPARATORS.split(form.get("symbols") or "") if each]


def run_command(form: Form) -> RunCommand:
    return checked(shared_fields(form) | form.given("date", "trade", "language"), RunCommand)


def shared_fields(form: Form) -> dict[str, Any]:
    """What a run and a grid have in common. The form holds every strategy's options; only the chosen one's count."""
    fields = form.given("strategy", "model", "deep_model", "budget_usd", "repeat")
    fields |= {"symbols": symbols_of(form)}
    fields |= {"variants": form.all("variants")}
    strategy = fields.get("strategy")
    if form.get(f"{strategy}.has_analysts"):
        offered = loading.parse(loading.preset_text(str(strategy))).options.analysts
        if (chosen := tuple(form.all(f"{strategy}.analysts"))) != offered:
            fields["analysts"] = chosen
    if rounds := form.get(f"{strategy}.rounds"):
        fields["rounds"] = rounds
    return fields


async def form_page(
    service: Service, request: AnyRequest, template: str, problem: Problem | None = None, **values: object
) -> Page:
    known: ModelsView | None = None
    with suppress(Problem):
        known = await models.describe(service)
    return render(
        request,
        template,
        problem.status if problem else 200,
        form=await Form.of(request),
        problem=problem,
        strategies=[loading.parse(text) for text in loading.presets().values()],
        variants=[*variants.BUILT_IN, *_own_variants()],
        known=known,
        max_rounds=MAX_ROUNDS,
        max_repeats=MAX_REPEATS,
        key=secrets.token_hex(16),
        **values,
    )


def _own_variants() -> list[str]:
    folder = settings.setting("TRADETAPE_CONFIG_DIR")
    return sorted(path.stem for path in Path(folder).glob("variants/*.toml")) if folder else []


ROUTES = (new_run, start_run)
