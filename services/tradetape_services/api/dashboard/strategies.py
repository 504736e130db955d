"""A sheet for each strategy: its graph, what others have published about its kind, and the user's own results."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from litestar import get

from tradetape.store import grids
from tradetape.strategies import loading
from tradetape.strategies.queries import BriefBlock
from tradetape.web import AnyRequest
from tradetape.wire.browsing import RunQuery
from tradetape_services.api import browsing, drafting
from tradetape_services.api.common import Id, Services
from tradetape_services.api.dashboard import diagram, drafts, lessons, promotion
from tradetape_services.api.dashboard.rendering import Page, render

MAX_GRIDS = 10


@get("/strategies")
async def list_page(service: Services, request: AnyRequest) -> Page:
    table = await browsing.table(request, RunQuery(group="strategy", limit=1))
    strategies = [loading.parse(text) for text in loading.presets().values()]
    groups, stored = {each.value: each for each in table.groups}, await drafting.current(service)
    return render(request, "strategies", strategies=strategies, groups=groups, stored=stored)


@get("/strategies/{name:str}")
async def sheet_page(service: Services, request: AnyRequest, name: Id) -> Page:
    if name.lower() not in loading.presets():
        return await promotion.version_page(service, request, name)
    strategy = loading.parse(source := loading.preset_text(name))
    own = RunQuery(facets={"strategy": (strategy.name,)}, group="model", limit=1)
    return render(
        request,
        "strategy",
        strategy=strategy,
        source=source,
        diagram=diagram.diagram_of(strategy),
        box=(diagram.BOX_WIDTH, diagram.BOX_HEIGHT, diagram.GAP),
        briefs=[block for block in strategy.blocks.values() if isinstance(block, BriefBlock)],
        tools=list(dict.fromkeys(tool for block in strategy.blocks.values() for tool in getattr(block, "tools", ()))),
        findings=[each for each in findings() if strategy.name in each["strategies"]],
        table=await browsing.table(request, own),
        grids=[each for each in await grids.views(service.store) if each.strategy == strategy.name][:MAX_GRIDS],
    )


@cache
def findings() -> list[dict[str, Any]]:
    return list(tomllib.loads(Path(__file__).with_name("evidence.toml").read_text("utf-8"))["finding"])


ROUTES = (list_page, sheet_page, *drafts.ROUTES, *promotion.ROUTES, *lessons.ROUTES)
