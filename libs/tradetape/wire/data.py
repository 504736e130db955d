"""Commands and answers about market data."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from tradetape.events.data import Withheld
from tradetape.events.market import Kind
from tradetape.events.values import Failure

MAX_UPLOAD_BYTES = 256 * 1024 * 1024


class ImportView(Struct, frozen=True, kw_only=True):
    import_id: str
    status: Literal["running", "finished", "failed"]
    source: str | None = None
    symbols: int = 0
    added: dict[Kind, int] = {}
    unchanged: int = 0
    withheld: tuple[Withheld, ...] = ()
    error: Failure | None = None


class Coverage(Struct, frozen=True, kw_only=True):
    symbol: str
    kind: Kind
    count: int
    first: datetime
    last: datetime
    fixture: bool = False
