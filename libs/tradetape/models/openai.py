"""OpenAI-compatible chat completions, streamed."""

from typing import Any

import httpx
import msgspec
from httpx_sse import EventSource

from tradetape.events.calls import Prompt, Usage
from tradetape.models.base import Incoming, ModelError
from tradetape.models.providers import Endpoint

MAX_OUTPUT_TOKENS = 2048


class _Delta(msgspec.Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int
    completion_tokens: int


class _Chunk(msgspec.Struct):
    model: str | None = None
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


async def complete(http: httpx.AsyncClient, endpoint: Endpoint, prompt: Prompt, incoming: Incoming) -> None:
    body: dict[str, Any] = {
        "model": endpoint.name,
        "messages": [{"role": message.role, "content": message.content} for message in prompt.messages],
        "max_tokens": MAX_OUTPUT_TOKENS,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if prompt.schema:
        schema = {"name": "answer", "strict": True, "schema": prompt.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    url = f"{endpoint.base_url}/chat/completions"
    try:
        async with http.stream("POST", url, json=body, headers=headers) as response:
            if not response.is_success:
                raise _refusal(endpoint, response.status_code, (await response.aread()).decode(errors="replace"))
            await _read(EventSource(response), endpoint, incoming)
    except (httpx.HTTPError, msgspec.DecodeError) as error:
        message = f"{endpoint.address} did not give a whole reply ({type(error).__name__}); check the server."
        raise ModelError("model_unreachable", message, transient=True) from None


async def _read(source: EventSource, endpoint: Endpoint, incoming: Incoming) -> None:
    finished = False
    async for event in source.aiter_sse():
        if event.data == "[DONE]":
            return
        chunk = msgspec.json.decode(event.data, type=_Chunk)
        if chunk.error:
            raise _refusal(endpoint, 500, str(chunk.error))
        incoming.served_model = chunk.model or incoming.served_model
        if usage := chunk.usage:
            incoming.usage = Usage(input_tokens=usage.prompt_tokens, output_tokens=usage.completion_tokens)
        for choice in chunk.choices or ():
            if delta := choice.delta:
                incoming.add(delta.content or "", delta.reasoning_content or delta.reasoning or "")
            finished |= choice.finish_reason is not None
            incoming.truncated |= choice.finish_reason == "length"
    if not finished:
        raise ModelError("stream_cut", f"{endpoint.address} ended its reply early.", transient=True)


def _refusal(endpoint: Endpoint, status: int, body: str) -> ModelError:
    said = " ".join((body.replace(endpoint.key, "[redacted]") if endpoint.key else body).split())[:300]
    code = {401: "bad_key", 403: "bad_key", 404: "unknown_model"}.get(status, "provider_error")
    message = f"{endpoint.address} answered {status} for {endpoint.model}: {said}"
    return ModelError(code, message, transient=status in (408, 429) or status >= 500)
