"""Everything that can be on the tape. Importing this package registers every event type."""

from tradetape.events import accounts, calls, data, runs
from tradetape.events.envelope import REGISTRY, Blob, BlobRef, Draft, Event, Recorded, derive_id

__all__ = [
    "REGISTRY",
    "Blob",
    "BlobRef",
    "Draft",
    "Event",
    "Recorded",
    "accounts",
    "calls",
    "data",
    "derive_id",
    "runs",
]
