"""Model calls. A call that is recorded is answered from the record, and one in flight is joined.

A call belongs to the gateway, not to the client that asked: it is finished and recorded even if that client
has gone, so that a crash of the orchestrator never pays for a reply twice.
"""

import asyncio
import time
from decimal import Decimal

import httpx

from tradetape.bus import Bus
from tradetape.errors import Conflict, Problem
from tradetape.events import Blob
from tradetape.events.calls import CallCompleted, CallFailed, CallKey, CallStarted, Reply, Usage
from tradetape.events.envelope import fingerprint
from tradetape.events.runs import on_run
from tradetape.models import openai, rules
from tradetape.models.base import Incoming, ModelError
from tradetape.models.providers import RULES, endpoint
from tradetape.runtime import outlast
from tradetape.store import Store
from tradetape.wire.gateway import CallRequest, CallResult
from tradetape_services.gateway.live import live_text
from tradetape_services.gateway.pinned import Pinned

MAX_FAILED_ATTEMPTS = 3
DEADLINE_S = 900


class Calls:
    def __init__(self, store: Store, bus: Bus, http: httpx.AsyncClient) -> None:
        self._store = store
        self._bus = bus
        self._http = http
        self._in_flight: dict[tuple[str, CallKey], asyncio.Task[CallCompleted | CallFailed]] = {}

    async def call(self, run: Pinned, request: CallRequest) -> CallResult:
        key = (run.run_id, request.call)
        if key not in self._in_flight:
            self._in_flight[key] = asyncio.create_task(self._settle(run, request))
            self._in_flight[key].add_done_callback(lambda _: self._in_flight.pop(key))
        outcome = await asyncio.shield(self._in_flight[key])
        if outcome.request_hash != fingerprint(request.prompt):
            raise Conflict("call_key_reused", f"Call {request.call} was already made with another prompt.")
        if isinstance(outcome, CallFailed):
            return CallResult(failure=outcome.failure)
        return CallResult(reply=await self._store.load(outcome.reply, Reply))

    async def _settle(self, run: Pinned, request: CallRequest) -> CallCompleted | CallFailed:
        kinds = (CallStarted, CallCompleted, CallFailed)
        history = [each.decode() for each in await self._store.read(correlation_id=run.run_id, types=kinds)]
        attempt = failures = 0
        for fact in history:
            if isinstance(fact, kinds) and fact.call == request.call:
                if isinstance(fact, CallCompleted) or (isinstance(fact, CallFailed) and fact.final):
                    return fact
                attempt, failures = fact.attempt, failures + isinstance(fact, CallFailed)
        while True:
            attempt, failures = attempt + 1, failures + 1
            outcome = await self._attempt(run, request, attempt, last=failures >= MAX_FAILED_ATTEMPTS)
            if isinstance(outcome, CallCompleted) or outcome.final:
                return outcome
            await asyncio.sleep(failures)

    async def _attempt(self, run: Pinned, request: CallRequest, attempt: int, last: bool) -> CallCompleted | CallFailed:
        call, prompt, model = request.call, request.prompt, run.model_for(request.call.agent).model
        messages = [Blob.of(message) for message in prompt.messages]
        schema = [Blob.of(prompt.schema)] if prompt.schema else []
        started = CallStarted(
            call=call,
            attempt=attempt,
            model=model,
            request_hash=fingerprint(prompt),
            messages=tuple(blob.ref for blob in messages),
            schema=schema[0].ref if schema else None,
        )
        await self._store.append(on_run(run.run_id, started, call, attempt, blobs=(*messages, *schema)))

        began, error = time.monotonic(), None
        async with live_text(self._bus, run.run_id, call, attempt) as on_text:
            incoming = Incoming(on_text)
            try:
                await self._ask(model, request, incoming)
            except ModelError as failed:
                error = failed
        reply, duration_ms = Blob.of(incoming.reply()), round((time.monotonic() - began) * 1000)
        outcome: CallCompleted | CallFailed
        if error:
            outcome = CallFailed(
                call=call,
                attempt=attempt,
                request_hash=started.request_hash,
                model=model,
                failure=error.failure,
                final=last or not error.transient,
                partial=reply.ref,
                duration_ms=duration_ms,
            )
        else:
            outcome = CallCompleted(
                call=call,
                attempt=attempt,
                request_hash=started.request_hash,
                model=model,
                served_model=incoming.served_model,
                reply=reply.ref,
                usage=incoming.usage,
                cost_usd=Decimal(0) if model == RULES else None,
                first_token_ms=None,
                duration_ms=duration_ms,
            )
        # The reply is paid for. Hold on to it until Postgres takes it.
        await outlast(lambda: self._store.append_once(on_run(run.run_id, outcome, call, attempt, blobs=(reply,))))
        return outcome

    async def _ask(self, model: str, request: CallRequest, incoming: Incoming) -> None:
        if model == RULES:
            incoming.add(rules.answer(request.call.agent, request.prompt))
            incoming.served_model, incoming.usage = RULES, Usage(input_tokens=0, output_tokens=0)
            return
        try:
            async with asyncio.timeout(DEADLINE_S):
                await openai.complete(self._http, endpoint(model), request.prompt, incoming)
        except Problem as problem:
            raise ModelError(problem.code, problem.message) from None
        except TimeoutError:
            raise ModelError("deadline", f"{model} did not finish within {DEADLINE_S} s.") from None
