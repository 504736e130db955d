"""Issuing verdicts. Each counts the trials that the record holds, and stores all that it was computed from."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
from msgspec.structs import replace

import tradetape
from tradetape.backtests import history
from tradetape.evaluation import scoring
from tradetape.evaluation.dossier import Dossier, Export, Session
from tradetape.evaluation.inputs import MarketData
from tradetape.evaluation.result import Result
from tradetape.evaluation.trials import Trial, counted
from tradetape.events import Blob, Draft
from tradetape.events.verdicts import VerdictIssued, issuing
from tradetape.store import Log, grids

T = TypeVar("T")

# More at once would only take turns at the interpreter's lock, and starve the event loop.
_COMPUTING = asyncio.Semaphore(2)


@dataclass(frozen=True)
class Case:
    verdict_id: str
    dossier: Dossier
    grid_id: str | None = None
    arm: int | None = None


async def computed(work: Callable[[], T]) -> T:
    """Off the event loop."""
    async with _COMPUTING:
        return await asyncio.to_thread(work)


async def issue(log: Log, cases: Sequence[Case], request_hash: str) -> list[Draft]:
    """Cases that are scored together share a market, and each counts the others as trials."""
    market = await market_of(log, [case.dossier for case in cases], await log.head())
    earlier = await trials(log, {case.dossier.key for case in cases})
    return await computed(lambda: _drafts(cases, market, earlier, request_hash))


async def market_of(log: Log, dossiers: Sequence[Dossier], position: int) -> MarketData:
    days, one = [cell.date for each in dossiers for cell in each.cells], dossiers[0]
    last = max(*days, one.options.end or days[0])
    return await history.read(log, one.members, min(days), last, position, dividends=one.dividends)


async def trials(log: Log, own_keys: Collection[str | None] = ()) -> list[Trial]:
    """Every verdict's, and one for each arm that has decided something and was never scored.

    Stopping a grid that looks bad would otherwise be a free try.
    """
    issued = await grids.verdicts(log)
    blobs = await log.blobs(each.trial.sha256 for each in issued)
    found = [msgspec.json.decode(blobs[each.trial.sha256], type=Trial) for each in issued]
    unscored = {view.grid_id for view in await grids.views(log) if view.progress.finished and not view.verdicts}
    scored = {*own_keys, *(each.key for each in found)}
    return found + [
        Trial(
            key=arm.key,
            label=f"{arm.label} (never scored)",
            policy="rating",
            shorts=False,
            symbols=grid.symbols,
            first=grid.first,
            last=grid.last,
        )
        for grid in (await grids.requests(log) if unscored else ())
        for arm in grid.arms
        if grid.grid_id in unscored and arm.key not in scored
    ]


async def export(log: Log, verdict: VerdictIssued) -> Export:
    dossier, result = await log.load(verdict.inputs, Dossier), await log.load(verdict.result, Result)
    market = await market_of(log, [dossier], result.data_position or 0)
    return Export(
        format=1,
        verdict_id=verdict.verdict_id,
        release=verdict.release,
        dossier=dossier,
        calendar=tuple(Session(each.day, each.opens_at, each.closes_at) for each in market.calendar),
        listings=tuple(market.listings),
        benchmark=market.benchmark,
        result=result,
    )


def _drafts(cases: Sequence[Case], market: MarketData, earlier: Sequence[Trial], request_hash: str) -> list[Draft]:
    dossiers = [case.dossier for case in cases]
    together = [scoring.trial(d.cells, market, d.options, label=d.label, key=d.key) for d in dossiers if len(cases) > 1]
    every, drafts = (*earlier, *together), []
    for case in cases:
        result = replace(case.dossier, trials=every).judged(market)
        kept = replace(case.dossier, trials=tuple(counted(result.trial, every)[:-1]))
        whole, inputs, trial = blobs = Blob.of(result), Blob.of(kept), Blob.of(result.trial)
        fact = VerdictIssued(
            verdict_id=case.verdict_id,
            issued_at=datetime.now(UTC),
            label=result.label,
            code=result.verdict.code,
            message=result.verdict.message,
            total_return=result.total_return,
            max_drawdown=result.max_drawdown,
            policy=result.trial.policy,
            grid_id=case.grid_id,
            arm=case.arm,
            result=whole.ref,
            inputs=inputs.ref,
            trial=trial.ref,
            request_hash=request_hash,
            release=tradetape.__version__,
        )
        drafts.append(issuing(fact, blobs))
    return drafts
