"""The orchestrator runs one Temporal workflow for each open run.

Temporal holds only scheduling state. The record says which runs are open, so a workflow that is lost is
simply started again, and picks up where the tape ends.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

import httpx
import structlog
from temporalio.client import Client
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tradetape import settings
from tradetape.events import Recorded
from tradetape.events.runs import RunCancelled, RunFailed, RunFinished, RunPaused, RunRequested, RunResumed
from tradetape.runtime import Service, persist
from tradetape.store import Log
from tradetape.store.consumer import Consumer
from tradetape.store.tables import RUNS
from tradetape.views.runs import OPEN
from tradetape_services.orchestrator.activities import Activities
from tradetape_services.orchestrator.repeats import tally_repeats
from tradetape_services.orchestrator.workflow import RunWorkflow

TASK_QUEUE = "tradetape"
MAX_RUNS_AT_ONCE = 100
RECONCILE_EVERY_S = 3.0

_BEGINNINGS = (RunRequested, RunResumed)
_ENDINGS = (RunFinished, RunFailed, RunCancelled, RunPaused)

log = structlog.get_logger()


async def serve(service: Service) -> None:
    temporal = await _connect()
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=32)
    # No read timeout: the gateway owns each call's deadline.
    timeout = httpx.Timeout(None, connect=5)
    url = settings.setting("TRADETAPE_GATEWAY_URL") or "http://127.0.0.1:8401"
    async with httpx.AsyncClient(base_url=url, limits=limits, timeout=timeout, trust_env=False) as gateway:
        activities = Activities(service.store, gateway)

        async def react(log: Log, events: Sequence[Recorded]) -> None:
            begun = {cls.TYPE for cls in _BEGINNINGS}
            await _ensure(temporal, [str(each.correlation_id) for each in events if each.type in begun])
            for each in events:
                if each.type not in begun:
                    await tally_repeats(log, each)

        async def reconcile() -> None:
            while True:
                waiting = reversed(await RUNS.select(service.store, statuses=OPEN))
                await _ensure(temporal, [run.run_id for run in waiting if run.run_id not in activities.busy])
                await asyncio.sleep(RECONCILE_EVERY_S)

        await asyncio.gather(
            persist(lambda: _work(temporal, activities)),
            persist(reconcile),
            service.consume(Consumer("orchestrator", (*_BEGINNINGS, *_ENDINGS), react, batch_size=20)),
        )


async def _connect() -> Client:
    address = settings.required("TRADETAPE_TEMPORAL_ADDRESS")
    while True:
        try:
            return await Client.connect(address)
        except RuntimeError as error:
            log.warning("waiting_for_temporal", error=str(error))
            await asyncio.sleep(0.5)


async def _work(temporal: Client, activities: Activities) -> None:
    worker = Worker(
        temporal,
        task_queue=TASK_QUEUE,
        workflows=[RunWorkflow],
        activities=[activities.prepare, activities.deliberate, activities.abandon],
        # The sandbox imports the workflow's package afresh for every run, and it has nothing to catch
        # in a workflow that only calls activities.
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=MAX_RUNS_AT_ONCE,
        max_concurrent_workflow_tasks=10,
        # After a crash, another worker takes over in a second rather than in ten.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        max_heartbeat_throttle_interval=timedelta(seconds=2),
    )
    async with worker:
        await asyncio.Future()


async def _ensure(temporal: Client, run_ids: Sequence[str]) -> None:
    """See that each run has a workflow. While Temporal is away, the next reconciliation will."""
    try:
        for run_id in run_ids:
            with suppress(WorkflowAlreadyStartedError):
                await temporal.start_workflow(
                    RunWorkflow.run,
                    run_id,
                    id=f"run-{run_id}",
                    task_queue=TASK_QUEUE,
                    request_eager_start=True,
                    rpc_timeout=timedelta(seconds=3),
                )
    except RPCError as error:
        log.warning("waiting_for_temporal", error=str(error))
