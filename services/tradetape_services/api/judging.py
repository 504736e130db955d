"""Commands that issue verdicts: on a file, on a grid as it stands, and on an earlier verdict's decisions."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import date

from msgspec.structs import replace

from tradetape.backtests import baseline, collecting, files, history, issuing
from tradetape.backtests.issuing import Case
from tradetape.errors import Conflict, Problem, TooLarge
from tradetape.evaluation.dossier import Dossier
from tradetape.evaluation.inputs import Cell, Options
from tradetape.evaluation.plans import Member
from tradetape.evaluation.result import Flag
from tradetape.events import derive_id
from tradetape.events.envelope import fingerprint
from tradetape.events.verdicts import VerdictIssued
from tradetape.store import DuplicateEvent, Store, grids
from tradetape.views.grids import VerdictView
from tradetape.wire.grids import MAX_GRID_SYMBOLS, ScoreCommand, Scoring
from tradetape_services.api.common import new_id


async def score_file(store: Store, command: ScoreCommand, key: str | None) -> VerdictView:
    verdict_id = new_id(key, "verdict")

    async def cases() -> list[Case]:
        options = command.scoring.over(Options())
        members, cells = await issuing.computed(lambda: _read(command))
        dossier = Dossier(
            label=command.label or command.file.name,
            key=None,
            members=members,
            cells=_with_cutoff(cells, command.scoring.cutoff),
            options=options,
        )
        dossier = await _with_prices(store, _with_policy(dossier))
        # The rules give ratings, which a policy of target weights would not trade.
        if options.policy_for(dossier.cells).kind != "target" and (
            by_rule := await baseline.beside(store, dossier.members, dossier.cells)
        ):
            dossier = replace(dossier, baselines={"rules": by_rule})
        return [Case(verdict_id, dossier)]

    return (await _once(store, [verdict_id], command, cases))[0]


async def score_again(store: Store, earlier_id: str, scoring: Scoring, key: str | None) -> VerdictView:
    earlier, verdict_id = await grids.verdict(store, earlier_id), new_id(key, "verdict")

    async def cases() -> list[Case]:
        dossier = await store.load(earlier.inputs, Dossier)
        dossier = replace(
            dossier, options=scoring.over(dossier.options), cells=_with_cutoff(dossier.cells, scoring.cutoff)
        )
        dossier = await _with_prices(store, dossier) if scoring.end else dossier
        return [Case(verdict_id, dossier, earlier.grid_id, earlier.arm)]

    return (await _once(store, [verdict_id], (earlier_id, scoring), cases))[0]


async def score_grid(store: Store, grid_id: str, scoring: Scoring, key: str | None) -> list[VerdictView]:
    grid = await grids.load(store, grid_id)
    ids = {arm: new_id(key, "verdict", arm) for arm in range(1, len(grid.plan.arms) + 1)}

    async def cases() -> list[Case]:
        options = scoring.over(grid.plan.options)
        dossiers = await collecting.dossiers(store, grid, options, scoring.cutoff or grid.plan.cutoff)
        if scoring.end:
            await _with_prices(store, next(iter(dossiers.values())))
        return [Case(ids[arm], dossier, grid_id, arm) for arm, dossier in dossiers.items()]

    return await _once(store, list(ids.values()), (grid_id, scoring), cases)


async def _once(
    store: Store, ids: Sequence[str], request: object, cases: Callable[[], Awaitable[list[Case]]]
) -> list[VerdictView]:
    request_hash = fingerprint(request)

    async def issued() -> list[VerdictView]:
        found = [fact for each in ids if (fact := await store.find(derive_id(each, VerdictIssued.TYPE), VerdictIssued))]
        if any(fact.request_hash != request_hash for fact in found):
            raise Conflict("key_reused", "This Idempotency-Key was used for another command; send a new key.")
        return [VerdictView.of(fact) for fact in found]

    if not await issued():
        with suppress(DuplicateEvent):
            await store.append(*await issuing.issue(store, await cases(), request_hash))
    return await issued()


def _read(command: ScoreCommand) -> tuple[tuple[Member, ...], list[Cell]]:
    instruments, cells = files.read_decisions(command.file)
    if len(instruments) > MAX_GRID_SYMBOLS:
        message = f"{command.file.name} has {len(instruments):,} symbols; the limit is {MAX_GRID_SYMBOLS:,}."
        raise TooLarge("too_large", message)
    if command.universe is None:
        return tuple(Member(instrument=each) for each in instruments), cells
    dated = {member.instrument: member for member in files.read_universe(command.universe)}
    # A symbol that the universe never holds is outside it on every date.
    return tuple(dated.get(each) or Member(instrument=each, spells=((None, date.min),)) for each in instruments), cells


def _with_policy(dossier: Dossier) -> Dossier:
    """A Hold needs no weight. Any other blank among weights changes the policy, which must not pass unsaid."""
    decisions = [cell.decision for cell in dossier.cells if cell.decision]
    if dossier.options.policy or all(each.weight is None for each in decisions):
        return dossier
    if not (blank := sum(each.weight is None and each.rating != "Hold" for each in decisions)):
        return replace(dossier, options=replace(dossier.options, policy="target"))
    message = f"{blank:,} of {len(decisions):,} decisions have no weight, so the default policy trades the ratings."
    return replace(dossier, flags=(Flag(code="weights_incomplete", message=message),))


def _with_cutoff(cells: Sequence[Cell], cutoff: date | None) -> tuple[Cell, ...]:
    return tuple(replace(cell, cutoff=cutoff) if cutoff else cell for cell in cells)


async def _with_prices(store: Store, dossier: Dossier) -> Dossier:
    days = [cell.date for cell in dossier.cells]
    instruments = [each.instrument for each in dossier.members]
    supplies = await history.fetch(store, instruments, min(days), max(*days, dossier.options.end or days[0]))
    if (failed := next((each for each in supplies if each.failed), None)) is None:
        return dossier
    if failed.code in history.REFUSALS:
        raise Problem(failed.code or "refused", f"Nothing was scored. {failed.cause}")
    flag = Flag(code="prices_incomplete", message=f"The prices of {failed.symbol} may be incomplete. {failed.cause}")
    return replace(dossier, flags=tuple(dict.fromkeys((*dossier.flags, flag))))
