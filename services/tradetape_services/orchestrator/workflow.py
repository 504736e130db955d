"""The workflow of a run. Only the run's id passes through Temporal; everything else is on the tape."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

# Activities wait out a server that is away, so an attempt is used up only by a crash or a fault.
_RETRIES = RetryPolicy(
    initial_interval=timedelta(milliseconds=200), maximum_interval=timedelta(seconds=3), maximum_attempts=10
)


@workflow.defn(name="run")
class RunWorkflow:
    @workflow.run
    async def run(self, run_id: str) -> None:
        try:
            if await _activity("prepare", run_id):
                await _activity("deliberate", run_id)
        except ActivityError:
            await _activity("abandon", run_id)


async def _activity(name: str, run_id: str) -> object:
    return await workflow.execute_activity(
        name,
        run_id,
        start_to_close_timeout=timedelta(days=1),
        heartbeat_timeout=timedelta(seconds=6),
        retry_policy=_RETRIES,
    )
