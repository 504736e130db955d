"""Google's Gemini API."""

import json
import re

from tests.fakes.models.script import Asked, Refuse, pieces, sse
from tests.fakes.server import HangUp

KEEP_ALIVE = b"\r\n"
SIGNATURE = "c2lnbmVk"
_STATUSES = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


def key_of(request):
    return request.headers.get("x-goog-api-key")


def read(provider, request):
    body = json.loads(request.content)
    parts = [part for turn in (body.get("systemInstruction", {}), *body["contents"]) for part in turn.get("parts", ())]
    results = [part["functionResponse"]["response"]["output"] for part in parts if "functionResponse" in part]
    return Asked(
        provider=provider,
        model=re.search(r"/v1(?:beta)?/models/([^:]+):streamGenerateContent$", request.path)[1],
        key=key_of(request),
        body=body,
        texts=[*(part["text"] for part in parts if "text" in part), *results],
        tools=[each["name"] for tool in body.get("tools", ()) for each in tool["functionDeclarations"]],
        tool_results=results,
    )


def objection(asked):
    turns = asked.body["contents"]
    for turn, following in zip(turns, [*turns[1:], {"parts": []}], strict=True):
        calls = [part for part in turn["parts"] if "functionCall" in part]
        if turn.get("role") not in ("user", "model"):
            return Refuse(400, "Please use a valid role: user, model.")
        if calls and calls[0].get("thoughtSignature") != SIGNATURE:
            return Refuse(400, "Function call is missing a thought_signature in functionCall parts.")
        if len(calls) != sum("functionResponse" in part for part in following["parts"]):
            return Refuse(400, "The number of function response parts must equal the number of function call parts.")
    return None


def error(refusal):
    return {"error": {"code": refusal.status, "message": refusal.message, "status": _STATUSES.get(refusal.status)}}


def listing(names):
    return {"models": [{"name": f"models/{name}"} for name in names]}


def stream(asked, say):
    def chunk(parts, usage, **more):
        candidate = {"content": {"role": "model", "parts": parts}} | more
        return sse({"candidates": [candidate], "usageMetadata": usage, "modelVersion": say.served or asked.model})

    tokens = say.tokens
    early = {"promptTokenCount": tokens.input}
    for piece in pieces(say.reasoning):
        yield chunk([{"text": piece, "thought": True}], early)
    for piece in pieces(say.text):
        yield chunk([{"text": piece}], early)
    if say.cut:
        raise HangUp
    if say.error:
        yield sse({"error": say.error})
        return
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in say.tools]
    for first in calls[:1]:
        first["thoughtSignature"] = SIGNATURE
    usage = early | {
        "cachedContentTokenCount": tokens.cached,
        "candidatesTokenCount": tokens.output - tokens.reasoning,
        "thoughtsTokenCount": tokens.reasoning,
        "totalTokenCount": tokens.input + tokens.output,
    }
    yield chunk(calls, usage, finishReason={"stop": "STOP", "length": "MAX_TOKENS"}.get(say.finish, "SAFETY"))
