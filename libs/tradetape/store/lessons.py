"""Lessons, as the services read them. They are few, so they are folded from the record and have no table."""

from collections.abc import Sequence
from datetime import UTC, datetime

from tradetape.errors import NotFound
from tradetape.events import Recorded
from tradetape.events.lessons import (
    LessonApproved,
    LessonJudged,
    LessonProposed,
    LessonRevoked,
    LessonTestRequested,
    lesson_stream,
)
from tradetape.promotion.lessons import LessonView, fold
from tradetape.store.log import Log

_LIFE = (LessonProposed, LessonTestRequested, LessonJudged, LessonApproved, LessonRevoked)


async def revoked(log: Log, position: int | None = None) -> set[str]:
    """The ids of those that had been revoked by a position of the log."""
    pages = log.pages(through=position, types=[LessonRevoked])
    return {each.decode_as(LessonRevoked).lesson_id async for page in pages for each in page}


async def view(log: Log, lesson_id: str) -> LessonView:
    if not (events := await log.stream(lesson_stream(lesson_id)) if lesson_id.isalnum() else []):
        raise NotFound("unknown_lesson", f"There is no lesson {lesson_id!r}; `tradetape lessons list` shows the ids.")
    return of(events)


async def views(log: Log) -> list[LessonView]:
    """Newest first."""
    streams: dict[str, list[Recorded]] = {}
    async for page in log.pages(types=_LIFE):
        for recorded in page:
            streams.setdefault(recorded.stream, []).append(recorded)
    return [of(events) for events in reversed(streams.values())]


def of(events: Sequence[Recorded]) -> LessonView:
    return fold(events[0].decode_as(LessonProposed), (each.decode() for each in events[1:]), datetime.now(UTC))
