"""Anthropic's Messages API."""

import json

from tests.fakes.models.script import Asked, Refuse, pieces, sse
from tests.fakes.server import HangUp

KEEP_ALIVE = sse({"type": "ping"}, "ping")
SIGNATURE = "c2lnbmVk"
_TYPES = {401: "authentication_error", 402: "billing_error", 429: "rate_limit_error", 529: "overloaded_error"}


def key_of(request):
    return request.headers.get("x-api-key") or request.headers.get("Authorization", "").removeprefix("Bearer ")


def read(provider, request):
    body = json.loads(request.content) | {"version": request.headers.get("anthropic-version")}
    blocks = [block for message in body["messages"] for block in _blocks(message)]
    results = [block["content"] for block in blocks if block["type"] == "tool_result"]
    return Asked(
        provider=provider,
        model=body["model"],
        key=key_of(request),
        body=body,
        texts=[body.get("system", ""), *(block["text"] for block in blocks if block["type"] == "text"), *results],
        tools=[tool["name"] for tool in body.get("tools", ())],
        tool_results=results,
    )


def objection(asked):
    body, messages = asked.body, asked.body["messages"]
    if not body["version"] or "max_tokens" not in body:
        return Refuse(400, "anthropic-version and max_tokens are required")
    if body["version"] >= "2026-10-21" and "temperature" in body:
        return Refuse(400, "temperature is not accepted in this version")
    if "minimum" in json.dumps(body.get("output_config", {})):
        return Refuse(400, "For 'integer' type, properties maximum, minimum are not supported")
    for message, following in zip(messages, [*messages[1:], {"content": []}], strict=True):
        blocks = _blocks(message)
        used = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if message["role"] not in ("user", "assistant") or any(block.get("text") == "" for block in blocks):
            return Refuse(400, "messages need a role of user or assistant, and text blocks must be non-empty")
        if any(block["type"] == "thinking" and block.get("signature") != SIGNATURE for block in blocks):
            return Refuse(400, "Invalid signature in thinking block")
        if used != [block["tool_use_id"] for block in _blocks(following) if block["type"] == "tool_result"]:
            return Refuse(400, "tool_use ids were found without tool_result blocks immediately after")
    return None


def error(refusal):
    detail = {"type": _TYPES.get(refusal.status, "invalid_request_error"), "message": refusal.message}
    details = {"details": {"error_code": refusal.code}} if refusal.code else {}
    return {"type": "error", "error": detail | details, "request_id": "req_1"}


def listing(names):
    models = [{"id": n, "type": "model", "display_name": n, "created_at": "2026-01-01T00:00:00Z"} for n in names]
    return {"data": models, "has_more": False, "first_id": None, "last_id": None}


def stream(asked, say):
    def event(kind, **fields):
        return sse({"type": kind} | fields, kind)

    tokens = say.tokens
    usage = {
        "input_tokens": tokens.input - tokens.cached - tokens.written,
        "cache_read_input_tokens": tokens.cached,
        "cache_creation_input_tokens": tokens.written,
        "output_tokens": 1,
    }
    opening = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "stop_reason": None}
    yield event("message_start", message=opening | {"model": say.served or asked.model, "usage": usage})
    for index, (block, deltas) in enumerate(_content(say)):
        yield event("content_block_start", index=index, content_block=block)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield KEEP_ALIVE
        yield event("content_block_stop", index=index)
    if say.cut:
        raise HangUp
    if say.error:
        yield event("error", error=say.error)
        return
    reason = "tool_use" if say.tools else {"stop": "end_turn", "length": "max_tokens"}.get(say.finish, "refusal")
    totals = {"output_tokens": tokens.output, "output_tokens_details": {"thinking_tokens": tokens.reasoning}}
    yield event("message_delta", delta={"stop_reason": reason, "stop_sequence": None}, usage=totals)
    yield event("message_stop")


def _content(say):
    if say.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(say.reasoning)]
        signed = [*deltas, {"type": "signature_delta", "signature": SIGNATURE}]
        yield {"type": "thinking", "thinking": "", "signature": ""}, signed
    yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(say.text)]
    for number, (name, arguments) in enumerate(say.tools):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(json.dumps(arguments), 4)]
        yield {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}, deltas


def _blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
