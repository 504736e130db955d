"""Serving briefs and tool calls, masked where the run is blind, and recording each exactly as it was handed over."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import TypeVar

from msgspec.structs import asdict, replace

from tradetape.checks import data as checks
from tradetape.errors import BadInput
from tradetape.events import Blob, derive_id
from tradetape.events.calls import ToolCall
from tradetape.events.data import Need
from tradetape.events.market import Bar, Profile
from tradetape.events.runs import DataRead, RunFlagged, on_run
from tradetape.market.markets import market_of, resolve
from tradetape.store import DuplicateEvent, Store
from tradetape.strategies import lookups
from tradetape.strategies.blinding import Mask, relative_days
from tradetape.strategies.briefs import Snapshot, render
from tradetape.strategies.graph import PROBE, AgentBlock, sources
from tradetape.strategies.identity import MASKED_CLOSE, MASKED_SYMBOL, Identity, Subject
from tradetape.strategies.interpreter import tool_block
from tradetape.strategies.loading import IDENTITY_BLOCK
from tradetape.strategies.needs import needs_of
from tradetape.strategies.queries import Brief, BriefBlock
from tradetape.wire.gateway import BriefRequest, ToolRequest
from tradetape_services.gateway.pinned import Pinned
from tradetape_services.gateway.snapshots import snapshot

B = TypeVar("B", bound=Brief)

_IDENTITY = BriefBlock(brief="identity")


async def identify(store: Store, run: Pinned) -> Identity:
    known = await snapshot(store, run, _needs(run, _IDENTITY))
    subject = _subject(run, known)
    brief = render(_IDENTITY, Mask(subject).over(known) if subject and run.strategy.blind else known)
    return await _hand_over(store, run, IDENTITY_BLOCK, Identity(subject=subject, **asdict(brief)))


async def read(store: Store, run: Pinned, request: BriefRequest) -> Brief:
    # A variant that withholds some data takes its block out of the graph, and no client can ask it back.
    if run.strategy.blocks.get(request.block) != request.query:
        raise BadInput("unknown_block", f"The strategy of run {run.run_id} has no such brief as {request.block}.")
    visible = await _visible(store, run, _needs(run, request.query))
    brief = render(request.query, visible)
    readers = [name for name, block in run.strategy.blocks.items() if request.block in sources(block) and name != PROBE]
    agent = readers[0] if readers and readers[0] in run.request.models else None
    return await _hand_over(store, run, request.block, brief, checks.flags(request.query, visible, brief, agent))


async def look_up(store: Store, run: Pinned, request: ToolRequest) -> Brief:
    agent, block = request.call.agent, tool_block(request.call, request.number)
    run.model_for(agent)
    asker, flags = run.strategy.blocks.get(agent), []
    try:
        lookup = lookups.parse(request.tool, asker.tools if isinstance(asker, AgentBlock) else ())
        if (symbols := _permitted(run, lookup)) is None:
            message = f"{agent} asked a tool about {lookup.symbol!r}, which is not the run's instrument."
            flags.append(RunFlagged(code="wrong_company", message=message, agent=agent))
            raise lookups.BadCall("That symbol is not the instrument that you were given, and has no data here.")
        real, shown = symbols
        brief = lookup.answer(await _visible(store, run, [lookup.need(real)]), shown)
    except lookups.BadCall as error:
        brief = Brief(title="Refused", state="unavailable", text=str(error))
    kept = ToolCall(id=request.tool.id[:200], name=request.tool.name[:200], arguments=request.tool.arguments[:2000])
    return await _hand_over(store, run, block, brief, flags, kept)


def _permitted(run: Pinned, lookup: lookups.Lookup) -> tuple[str, str] | None:
    """The symbol that a tool call means, as it is stored and as the agent knows it, if the run may read it."""
    (instrument,) = run.request.instruments
    shown, benchmark = MASKED_SYMBOL if run.strategy.blind else instrument.symbol, market_of(instrument).benchmark
    try:
        asked = resolve(lookup.symbol.lstrip("$")).symbol if lookup.symbol else shown
    except BadInput:
        return None
    if asked == shown or asked == shown.partition(".")[0]:
        return instrument.symbol, shown
    # Real prices of the benchmark would give a blind run's date away.
    is_benchmark = asked == benchmark and isinstance(lookup, lookups.PriceHistory) and not run.strategy.blind
    return (benchmark, benchmark) if is_benchmark else None


def _needs(run: Pinned, query: BriefBlock) -> Iterable[Need]:
    (instrument,) = run.request.instruments
    return needs_of(query, instrument.symbol, market_of(instrument).benchmark)


async def _visible(store: Store, run: Pinned, needs: Iterable[Need]) -> Snapshot:
    known = await snapshot(store, run, needs)
    if not run.strategy.blind:
        return known
    if (subject := _subject(run, await snapshot(store, run, _needs(run, _IDENTITY)))) is None:
        raise BadInput("no_data", f"Run {run.run_id} has no price, and so nothing to mask prices by.")
    return Mask(subject).over(known)


def _subject(run: Pinned, known: Snapshot) -> Subject | None:
    if not (bars := known.of(Bar)):
        return None
    names, close = [profile.name for profile in known.of(Profile) if profile.name], bars[-1].close
    return Subject(
        symbol=known.instrument.symbol,
        name=names[-1] if names else None,
        tick=known.instrument.tick,
        close=MASKED_CLOSE if run.strategy.blind else close,
        scale=MASKED_CLOSE / close if run.strategy.blind else Decimal(1),
    )


async def _hand_over(
    store: Store, run: Pinned, block: str, brief: B, flags: Sequence[RunFlagged] = (), tool: ToolCall | None = None
) -> B:
    """A resumed run or a fork gets what was first given, even if an upgrade would now word it differently."""

    async def given_to(run_id: str) -> B | None:
        first = await store.find(derive_id(run_id, DataRead.TYPE, block), DataRead)
        return await store.load(first.brief, type(brief)) if first and first.tool == tool else None

    if run.strategy.blind:
        brief = replace(brief, text=relative_days(brief.text, run.request.date))
    if run.inherits_from:
        brief = await given_to(run.inherits_from) or brief
    blob = Blob.of(brief)
    try:
        await store.append(
            on_run(
                run.run_id, DataRead(block=block, state=brief.state, brief=blob.ref, tool=tool), block, blobs=(blob,)
            ),
            *(on_run(run.run_id, flag, block, number) for number, flag in enumerate(flags)),
        )
    except DuplicateEvent:
        if (first := await given_to(run.run_id)) is None:
            raise
        return first
    return brief
