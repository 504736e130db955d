"""HTTP to a provider. One request each time: whether to try again is for the caller, who records every attempt."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import httpx
import msgspec
from httpx_sse import EventSource

from tradetape.models.dialects import DIALECTS, Dialect, Request
from tradetape.models.dialects.base import StreamError
from tradetape.models.failures import ModelError, refusal
from tradetape.models.incoming import MAX_REPLY_CHARS, Incoming, redact
from tradetape.models.providers import Endpoint

LOOKUP_TIMEOUT_S = 8.0
# What Ollama gives a model on all but the largest machines.
OLLAMA_DEFAULT_CONTEXT = 4096


class Transport:
    """Each request borrows a client of its own. One shared pool looks at all its connections on every request."""

    def __init__(self) -> None:
        self._tls = httpx.create_ssl_context()
        self._idle: defaultdict[str, list[httpx.AsyncClient]] = defaultdict(list)

    async def close(self) -> None:
        for client in chain(*self._idle.values()):
            await client.aclose()

    @contextmanager
    def _client(self, endpoint: Endpoint) -> Iterator[httpx.AsyncClient]:
        idle = self._idle[endpoint.address]
        client = idle.pop() if idle else self._new_client(endpoint)
        try:
            yield client
        finally:
            idle.append(client)

    def _new_client(self, endpoint: Endpoint) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            verify=self._tls,
            # A read timeout never fires on a stream of keep-alives, so the caller sets a deadline instead.
            timeout=httpx.Timeout(None, connect=10),
            # A proxy from the environment serves the internet, and cannot reach this machine's own servers.
            trust_env=not endpoint.is_local,
        )

    async def _look_up(self, endpoint: Endpoint, method: str, url: str, **options: Any) -> httpx.Response:
        with self._client(endpoint) as http:
            return await http.request(method, url, timeout=LOOKUP_TIMEOUT_S, **options)

    async def complete(self, endpoint: Endpoint, request: Request, incoming: Incoming) -> None:
        dialect = DIALECTS[endpoint.provider.dialect](request, incoming)
        headers = dialect.headers(endpoint.key) | {"Content-Type": "application/json"}
        url, content = endpoint.base_url + dialect.path(), msgspec.json.encode(dialect.body())
        incoming.may_be_billed = True
        try:
            with self._client(endpoint) as http:
                async with http.stream("POST", url, content=content, headers=headers) as reply:
                    await _read(reply, endpoint, dialect)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL) as error:
            incoming.may_be_billed = False
            raise _unreachable(endpoint, error) from None
        except httpx.HTTPError:
            # All that can still be missing is the usage.
            if not incoming.is_whole:
                raise _cut(endpoint) from None
        except msgspec.DecodeError:
            remedy = f"check {endpoint.provider.url_variable}"
            message = f"{endpoint.address} does not speak the {endpoint.provider.dialect} protocol; {remedy}."
            raise ModelError("bad_address", message) from None
        if not incoming.is_whole:
            raise _cut(endpoint)
        dialect.close()

    async def probe(self, endpoint: Endpoint) -> bool:
        """Whether the provider has confirmed the key, with no prompt sent. False if it offers no way to."""
        provider = endpoint.provider
        try:
            headers = DIALECTS[provider.dialect].headers(endpoint.key)
            reply = await self._look_up(endpoint, "GET", endpoint.base_url + provider.probe_path, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _unreachable(endpoint, error) from None
        if not reply.is_success and reply.status_code not in (404, 405):
            raise _refusal(endpoint, reply.status_code, reply.text, reply)
        return reply.is_success

    async def ollama_limits(self, endpoint: Endpoint, name: str) -> tuple[int, bool]:
        """A model's context, and whether it has tools. Ollama cuts a long prompt in silence, so it must be asked."""
        root = endpoint.base_url.removesuffix("/v1")
        context, has_tools = OLLAMA_DEFAULT_CONTEXT, True
        with suppress(httpx.HTTPError, msgspec.DecodeError):
            reply = await self._look_up(endpoint, "POST", f"{root}/api/show", json={"model": name})
            shown = msgspec.json.decode(reply.content, type=_Shown)
            has_tools = not shown.capabilities or "tools" in shown.capabilities
            if fixed := re.search(r"^num_ctx\s+(\d+)", shown.parameters, re.M):
                return int(fixed[1]), has_tools
            reply = await self._look_up(endpoint, "GET", f"{root}/api/ps")
            for loaded in msgspec.json.decode(reply.content, type=_Running).models:
                if loaded.name in (name, f"{name}:latest"):
                    context = loaded.context_length or context
        return context, has_tools


class _Shown(msgspec.Struct):
    parameters: str = ""
    capabilities: list[str] = []


class _Loaded(msgspec.Struct):
    name: str
    context_length: int | None = None


class _Running(msgspec.Struct):
    models: list[_Loaded]


async def _read(reply: httpx.Response, endpoint: Endpoint, dialect: Dialect) -> None:
    def take(data: str) -> None:
        try:
            dialect.read(redact(data, endpoint.key))
        except StreamError as error:
            # An error before any output is a refusal like any other, however it was wrapped.
            dialect.incoming.may_be_billed = dialect.incoming.first_token_at is not None
            raise _refusal(endpoint, error.status, data, reply) from None

    if not reply.is_success:
        dialect.incoming.may_be_billed = False
        raise _refusal(endpoint, reply.status_code, await _whole(reply), reply)
    if "text/event-stream" not in reply.headers.get("content-type", ""):
        take(await _whole(reply))
        return
    async for event in EventSource(reply).aiter_sse():
        if event.data:
            take(event.data)


async def _whole(reply: httpx.Response) -> str:
    text = ""
    async for piece in reply.aiter_text():
        if len(text := text + piece) > MAX_REPLY_CHARS:
            break
    return text


def _refusal(endpoint: Endpoint, status: int, body: str, reply: httpx.Response) -> ModelError:
    return refusal(endpoint.provider, status, redact(body, endpoint.key), reply.headers, datetime.now(UTC))


def _unreachable(endpoint: Endpoint, error: Exception) -> ModelError:
    # Only the error's kind is quoted, as its text may hold the URL.
    remedy = f"check that server and {endpoint.provider.url_variable}"
    message = f"{endpoint.address} cannot be reached ({type(error).__name__}); {remedy}."
    return ModelError("model_unreachable", message, transient=True)


def _cut(endpoint: Endpoint) -> ModelError:
    return ModelError("stream_cut", f"{endpoint.address} ended its reply early; try again.", transient=True)
