"""The interpreter's door in a real run: the gateway, over HTTP, with a token good for this run alone."""

import asyncio
from typing import TypeVar

import httpx
import msgspec
import structlog

from tradetape.events import Blob
from tradetape.events.calls import CallKey, Prompt, Reply
from tradetape.events.runs import AgentAbstained, AgentConcluded, RunFlagged, on_run
from tradetape.store import Store
from tradetape.strategies.interpreter import Answer, RunError
from tradetape.strategies.queries import Brief, BriefBlock
from tradetape.wire.gateway import BriefRequest, CallRequest, CallResult

T = TypeVar("T")

RETRY_EVERY_S = 0.5

log = structlog.get_logger()


class GatewayDoor:
    def __init__(self, store: Store, gateway: httpx.AsyncClient, run_id: str, token: str) -> None:
        self._store = store
        self._gateway = gateway
        self._run_id = run_id
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    async def read(self, block: str, query: BriefBlock) -> Brief:
        return await self._post("/v1/briefs", BriefRequest(block=block, query=query), Brief)

    async def call(self, key: CallKey, prompt: Prompt) -> Reply:
        result = await self._post("/v1/calls", CallRequest(call=key, prompt=prompt), CallResult)
        if result.failure:
            raise RunError(result.failure, key.agent)
        if result.reply is None:
            raise ValueError(f"the gateway gave neither a reply nor a failure for {key}")
        return result.reply

    async def concluded(self, agent: str, iteration: int, answer: Answer) -> None:
        report = Blob.of(answer.text)
        fact = AgentConcluded(
            agent=agent,
            iteration=iteration,
            conclusion=answer.conclusion,
            rating=answer.decision.rating if answer.decision else None,
            report=report.ref,
        )
        await self._store.append_once(on_run(self._run_id, fact, agent, iteration, blobs=(report,)))

    async def abstained(self, agent: str, cause: str) -> None:
        flag = RunFlagged(code="missing_data", message=f"{agent} abstained. {cause}", agent=agent)
        await self._store.append_once(
            on_run(self._run_id, AgentAbstained(agent=agent, cause=cause), agent),
            on_run(self._run_id, flag, flag.code, agent),
        )

    async def _post(self, path: str, request: object, result: type[T]) -> T:
        """Wait out a gateway that is away. Asking again is safe: it answers a repeat from the record."""
        while True:
            try:
                response = await self._gateway.post(path, content=msgspec.json.encode(request), headers=self._headers)
                if response.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                    return msgspec.json.decode(response.raise_for_status().content, type=result)
            except httpx.TransportError as error:
                log.warning("waiting_for_the_gateway", error=repr(error))
            await asyncio.sleep(RETRY_EVERY_S)
