"""What one attempt at a model call takes and gives, whichever provider serves it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tradetape.events.calls import Reply, Usage
from tradetape.events.values import Failure

# No honest answer comes near this. It stops a server that never ends its stream from filling the record.
MAX_REPLY_CHARS = 1_000_000


class ModelError(Exception):
    """An attempt failed. `transient` says whether the same request may work later."""

    def __init__(self, code: str, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.failure = Failure(code=code, message=message)
        self.transient = transient


@dataclass
class Incoming:
    """A reply as it arrives. The caller owns it, and so keeps what came before a failure."""

    on_text: Callable[[str, str], None]
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    truncated: bool = False
    served_model: str | None = None
    usage: Usage | None = None
    _chars: int = 0

    def add(self, text: str = "", reasoning: str = "") -> None:
        if not text and not reasoning:
            return
        self._chars += len(text) + len(reasoning)
        if self._chars > MAX_REPLY_CHARS:
            raise ModelError("reply_too_long", f"The reply passed {MAX_REPLY_CHARS:,} characters.")
        self.text.append(text)
        self.reasoning.append(reasoning)
        self.on_text(text, reasoning)

    def reply(self) -> Reply:
        return Reply(text="".join(self.text), reasoning="".join(self.reasoning), truncated=self.truncated)
