"""Everything that can be on the tape. Importing this package registers every event type."""

from importlib import import_module
from pkgutil import iter_modules

from tradetape.events.envelope import REGISTRY, Blob, BlobRef, Draft, Event, Recorded, derive_id

__all__ = ["REGISTRY", "Blob", "BlobRef", "Draft", "Event", "Recorded", "derive_id"]

# A reader stops at a type that it does not know, so none may depend on what that reader happens to import.
for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
