"""Between an agent and the gateway."""

from msgspec import Struct

from tradetape.events.calls import CallKey, Prompt, Reply
from tradetape.events.values import Failure
from tradetape.strategies.graph import Name
from tradetape.strategies.queries import BriefBlock


class BriefRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """There is no symbol and no date to ask for: both are the run's."""

    block: Name
    query: BriefBlock


class CallRequest(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    call: CallKey
    prompt: Prompt


class CallResult(Struct, frozen=True, kw_only=True):
    reply: Reply | None = None
    failure: Failure | None = None
