"""Firing a session: one transaction records the slot and requests its runs, so a slot fires once or not at all."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from msgspec.structs import replace

from tradetape.errors import Problem, Unreachable
from tradetape.events import Draft, derive_id
from tradetape.events.runs import RunRequested
from tradetape.events.sessions import (
    SessionAsked,
    SessionDecided,
    SessionFired,
    SessionSkipped,
    Trigger,
    on_firing,
    on_session,
    session_stream,
)
from tradetape.events.values import Failure
from tradetape.runtime import Service
from tradetape.sessions import picking
from tradetape.sessions.managing import require_kept, timetable_of
from tradetape.sessions.timing import Gap
from tradetape.store import DuplicateEvent, Store, VersionConflict, sessions, strategies
from tradetape.store.sessions import Session
from tradetape.submitting import requesting
from tradetape.submitting.planning import new_id
from tradetape.wire.runs import RunCommand

# After a start, a slot may fall due before the gateway or ingest answers.
PATIENCE = timedelta(minutes=2)
RETRY_S = 3.0
_OUR_OWN = ("gateway_unreachable", "nats_unreachable", "ingest_unreachable", "fetch_pending")


@dataclass(frozen=True)
class _Firing:
    session: Session
    firing_id: str
    slot: datetime
    trigger: Trigger
    by: str | None = None
    date: str | None = None


async def account_for(store: Store, session_id: str, now: datetime) -> datetime | None:
    """Record the slots that are gone, and return the one that is due."""
    due = None

    async def decide(session: Session) -> list[Draft]:
        nonlocal due
        if session.status != "active":
            due = None
            return []
        gaps, due = timetable_of(session.created).account_for(await sessions.accounted_until(store, session), now)
        return [_skipping(session_id, gap) for gap in gaps]

    await _append(store, session_id, decide)
    return due


async def fire_due(service: Service, session_id: str, trigger: Trigger, now: datetime | None = None) -> None:
    """Safe to call at any time, and from any number of places at once."""
    store, now = service.store, now or datetime.now(UTC)
    if (slot := await account_for(store, session_id, now)) is None:
        return
    firing = _Firing(await sessions.load(store, session_id), derive_id(session_id, slot).hex[:16], slot, trigger)
    try:
        drafts = await _patiently(partial(_plan, service, firing))
    except Problem as problem:
        failure = Failure(code=problem.code, message=problem.message)
        drafts = [_skipping(session_id, Gap("failed", slot, slot, 1), failure)]

    async def decide(session: Session) -> list[Draft]:
        # Fetching takes a while, in which the session may have been paused, or the slot given up as missed.
        return drafts if session.status == "active" and await sessions.accounted_until(store, session) < slot else []

    await _append(store, session_id, decide)


async def fire_now(service: Service, session: Session, date: str | None, key: str | None, by: str) -> str:
    """An extra firing, whatever the calendar says, and of a paused session too. Returns its id."""
    require_kept(session)
    firing_id = new_id(key, session.session_id, date)
    if await sessions.firing(service.store, firing_id) is None:
        drafts = await _plan(service, _Firing(session, firing_id, datetime.now(UTC), "person", by, date))

        async def decide(session: Session) -> list[Draft]:
            require_kept(session)
            return drafts

        await _append(service.store, session.session_id, decide)
    return firing_id


async def _append(store: Store, session_id: str, decide: Callable[[Session], Awaitable[Sequence[Draft]]]) -> None:
    """`Log.decide`, without reading a stream that grows with every slot."""
    while True:
        version = await sessions.version(store, session_id)
        try:
            if drafts := await decide(await sessions.load(store, session_id)):
                await store.append(*drafts, expected_version=version)
            return
        except DuplicateEvent:
            return
        except VersionConflict:
            continue


def _skipping(session_id: str, gap: Gap, failure: Failure | None = None) -> Draft:
    fact = SessionSkipped(
        session_id=session_id, first=gap.first, slot=gap.last, slots=gap.slots, reason=gap.reason, failure=failure
    )
    return on_session(session_id, fact, fact.TYPE, gap.last)


async def _patiently(plan: Callable[[], Awaitable[list[Draft]]]) -> list[Draft]:
    until = datetime.now(UTC) + PATIENCE
    while True:
        try:
            return await plan()
        except Unreachable:
            if datetime.now(UTC) > until:
                raise
            await asyncio.sleep(RETRY_S)


async def _plan(service: Service, firing: _Firing) -> list[Draft]:
    store, created = service.store, firing.session.created
    command = replace(await store.load(created.command, RunCommand), date=firing.date)
    if created.account_id and created.strategy is None:
        command = await strategies.for_account(store, created.account_id, command)
    picked = await picking.pick(store, created, firing.date)
    command = replace(command, holdings=picked.holdings, agree=None)
    requests: list[Draft] = []
    failures: dict[str, Problem] = {}
    for symbols in await requesting.questions_of(store, replace(command, symbols=picked.symbols)):
        try:
            requests += await requesting.requests(
                service,
                replace(command, symbols=symbols),
                f"{firing.firing_id} {symbols[0]}",
                must_be_priced=created.budget_usd is not None,
            )
        except Problem as problem:
            if problem.code in _OUR_OWN:
                raise
            # One symbol without a price must not cost the others their turn.
            failures |= dict.fromkeys(symbols, problem)
    if not requests:
        raise next(iter(failures.values()))
    return _drafts(firing, picked, requests, failures)


def _drafts(firing: _Firing, picked: picking.Picked, requests: list[Draft], failures: dict[str, Problem]) -> list[Draft]:
    session_id, firing_id = firing.session.session_id, firing.firing_id
    runs = [each.event for each in requests if isinstance(each.event, RunRequested)]
    fired = SessionFired(
        session_id=session_id,
        firing_id=firing_id,
        slot=firing.slot,
        trigger=firing.trigger,
        by=firing.by,
        expires_at=timetable_of(firing.session.created).good_until(firing.slot),
        version_id=runs[0].version_id,
        screened=picked.screened,
    )
    drafts = [cause := Draft(session_stream(session_id), fired, derive_id(firing_id, fired.TYPE), session_id)]
    for draft in requests:
        if isinstance(draft.event, RunRequested):
            own = replace(draft.event, session_id=session_id)
            draft = dataclasses.replace(draft, event=own, causation_id=cause.event_id)
        drafts.append(draft)
    for run in runs:
        run_ids = run.repeats.run_ids if run.repeats else (run.run_id,)
        for symbol in (each.symbol for each in run.instruments if run.run_id == run_ids[0]):
            asked = SessionAsked(
                session_id=session_id,
                firing_id=firing_id,
                symbol=symbol,
                held=symbol in picked.held,
                run_ids=run_ids,
                expires_at=fired.expires_at,
            )
            drafts.append(on_firing(firing_id, asked, run.run_id, asked.TYPE, symbol))
    for symbol, problem in failures.items():
        failed = SessionDecided(
            session_id=session_id, firing_id=firing_id, symbol=symbol, outcome="failed", message=problem.message
        )
        drafts.append(on_firing(firing_id, failed, firing_id, failed.TYPE, symbol))
    return drafts
