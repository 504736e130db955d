"""Model calls. The tape holds each attempt whole; the tokens in between travel only on the live stream."""

from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from tradetape.events.envelope import BlobRef, Event, event
from tradetape.events.values import Failure


class Message(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # Defaults are omitted here and in Prompt, so that a new optional field changes no old request hash.
    role: Literal["system", "user", "assistant"]
    content: str


class Prompt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that a model is shown. Its fingerprint is the request hash that replay compares."""

    messages: tuple[Message, ...]
    schema: dict[str, Any] | None = None


class CallKey(Struct, frozen=True, kw_only=True):
    """Names a call within its run: who asks, in which round, and which turn of that exchange."""

    agent: str
    iteration: int = 1
    turn: int = 1

    def __str__(self) -> str:
        return f"{self.agent}/{self.iteration}/{self.turn}"


class Reply(Struct, frozen=True, kw_only=True, omit_defaults=True):
    text: str
    reasoning: str = ""
    truncated: bool = False


class Usage(Struct, frozen=True, kw_only=True):
    """Tokens in one format for all providers. Input includes the cached ones, and output the reasoning."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


@event("call.started")
class CallStarted(Event, frozen=True, kw_only=True):
    """Committed before anything is sent. Each message is its own blob, so shared ones are stored once."""

    call: CallKey
    attempt: int
    model: str
    request_hash: str
    messages: tuple[BlobRef, ...]
    schema: BlobRef | None


@event("call.completed")
class CallCompleted(Event, frozen=True, kw_only=True):
    call: CallKey
    attempt: int
    request_hash: str
    model: str
    served_model: str | None
    reply: BlobRef
    # Null when the server did not say, or the model has no price: unknown is not zero.
    usage: Usage | None
    cost_usd: Decimal | None
    first_token_ms: int | None
    duration_ms: int


@event("call.failed")
class CallFailed(Event, frozen=True, kw_only=True):
    """An attempt ended without a reply. `final` says that no other attempt follows."""

    call: CallKey
    attempt: int
    request_hash: str
    model: str
    failure: Failure
    final: bool
    partial: BlobRef | None
    duration_ms: int
