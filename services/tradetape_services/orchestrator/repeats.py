"""Tallying a question's repeats once none is running, and sending at most one of their decisions to the risk gate."""

from msgspec.structs import replace

from tradetape.events import Draft, Recorded, derive_id
from tradetape.events.runs import DecisionProposed, RunRequested, on_run
from tradetape.store import Log, runs
from tradetape.strategies.agreement import tally


async def tally_repeats(log: Log, ended: Recorded) -> None:
    request = await log.find(derive_id(ended.correlation_id, RunRequested.TYPE), RunRequested)
    if request is None or request.repeats is None:
        return
    run_ids, symbol = request.repeats.run_ids, request.instruments[0].symbol
    views = {}
    for run_id in run_ids:
        if (run := await runs.load(log, run_id)).is_open:
            return
        views[run_id] = run.view
    result, drafts = tally({run_id: view.rating for run_id, view in views.items()}, request.repeats.quorum), []
    # A paused repeat may finish later and bring a new tally, but never a second order.
    trade_id = derive_id(run_ids[0], "trade")
    if traded := await log.find(trade_id, DecisionProposed):
        result = replace(result, traded_run_id=traded.run_id)
    elif chosen := result.traded_run_id:
        decided = await log.find(derive_id(chosen, DecisionProposed.TYPE, symbol), DecisionProposed)
        if decided is None:
            raise ValueError(f"run {chosen} has a rating and no decision")
        drafts.append(Draft(f"repeats-{run_ids[0]}", replace(decided, trade=True), trade_id, correlation_id=chosen))
    drafts += [on_run(run_id, result, ended.position) for run_id, view in views.items() if view.agreement != result]
    if drafts:
        await log.append(*drafts)
