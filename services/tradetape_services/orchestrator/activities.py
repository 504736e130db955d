"""The steps of a run. Each looks at the record first, so any of them can be repeated at any time."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TypeVar

import httpx
import structlog
from temporalio import activity

from tradetape.events import Draft
from tradetape.events.runs import DecisionProposed, RunFailed, RunFinished, RunStarted, on_run
from tradetape.events.values import Failure
from tradetape.market.markets import market_of
from tradetape.runtime import outlast
from tradetape.store import Store, runs, tokens
from tradetape.store.fetching import request_data
from tradetape.strategies.graph import Strategy
from tradetape.strategies.interpreter import RunError, deliberate
from tradetape.strategies.needs import needs
from tradetape_services.orchestrator.door import GatewayDoor

T = TypeVar("T")

HEARTBEAT_EVERY_S = 1.0


class Activities:
    def __init__(self, store: Store, gateway: httpx.AsyncClient) -> None:
        self._store = store
        self._gateway = gateway
        # The runs that this process is working on, which therefore need no new workflow.
        self.busy: Counter[str] = Counter()

    @activity.defn
    async def prepare(self, run_id: str) -> bool:
        """Get the data and pin it. False if the run has already ended."""
        return await self._attend(run_id, self._prepare)

    @activity.defn
    async def deliberate(self, run_id: str) -> None:
        """Interpret the strategy, and conclude with a decision or a named failure."""
        await self._attend(run_id, self._deliberate)

    @activity.defn
    async def abandon(self, run_id: str) -> None:
        message = "The run kept breaking off; see `tradetape logs orchestrator`."
        failed = on_run(run_id, RunFailed(failure=Failure(code="internal_error", message=message)))
        await self._attend(run_id, lambda _: self._conclude(run_id, failed))

    async def _prepare(self, run_id: str) -> bool:
        run = await runs.load(self._store, run_id)
        if run.is_open and run.start is None:
            (instrument,) = run.request.instruments
            strategy = await self._store.load(run.request.graph, Strategy)
            wanted = needs(strategy, instrument.symbol, market_of(instrument).benchmark)
            supplies = await request_data(self._store, run_id, run.request.as_of or datetime.now(UTC), wanted)
            started = RunStarted(
                as_of=run.request.as_of or datetime.now(UTC), data_position=await self._store.head(), supplies=supplies
            )
            return await runs.append_if_open(self._store, run_id, on_run(run_id, started))
        return run.is_open

    async def _deliberate(self, run_id: str) -> None:
        run = await runs.load(self._store, run_id)
        if not run.is_open or run.start is None:
            return
        strategy = await self._store.load(run.request.graph, Strategy)
        door = GatewayDoor(self._store, self._gateway, run_id, await tokens.issue(self._store, run_id))
        try:
            decision = await deliberate(strategy, door)
        except RunError as error:
            await self._conclude(run_id, on_run(run_id, RunFailed(failure=error.failure, agent=error.agent)))
            return
        (instrument,) = run.request.instruments
        proposed = DecisionProposed(
            run_id=run_id, instrument=instrument, as_of=run.start.as_of, decision=decision, trade=run.request.trade
        )
        await self._conclude(run_id, on_run(run_id, proposed, instrument.symbol), on_run(run_id, RunFinished()))

    async def _conclude(self, run_id: str, *drafts: Draft) -> None:
        await runs.append_if_open(self._store, run_id, *drafts)
        await tokens.revoke(self._store, run_id)

    async def _attend(self, run_id: str, step: Callable[[str], Awaitable[T]]) -> T:
        async def heartbeat() -> None:
            while True:
                await asyncio.sleep(HEARTBEAT_EVERY_S)
                activity.heartbeat()

        beating = asyncio.create_task(heartbeat())
        self.busy += Counter([run_id])
        try:
            with structlog.contextvars.bound_contextvars(run_id=run_id):
                return await outlast(lambda: step(run_id))
        finally:
            self.busy -= Counter([run_id])
            beating.cancel()
