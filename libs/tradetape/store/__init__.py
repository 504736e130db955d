"""Postgres: the record, the tables derived from it, and the loop that every consumer runs."""

from tradetape.store.database import UNAVAILABLE, Store
from tradetape.store.log import DuplicateEvent, Log, VersionConflict

__all__ = ["UNAVAILABLE", "DuplicateEvent", "Log", "Store", "VersionConflict"]
