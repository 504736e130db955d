"""Ingest's work queues. A job stays until its outcome commits, so it survives any crash."""

from typing import Literal

from tradetape.events import Recorded
from tradetape.store.log import Log

# Ingest watches a queue's name as it would a correlation id.
Queue = Literal["files", "fetches"]


async def put(log: Log, queue: Queue, position: int, job_id: str, upload: bytes | None = None) -> None:
    """Queue the event at `position`."""
    query = "insert into ingest_jobs values ($1, $2, $3, null, $4) on conflict do nothing"
    await log.sql.execute(query, position, queue, job_id, upload)
    await log.sql.execute("select pg_notify('tradetape', $1)", queue)


async def waiting(log: Log, queue: Queue) -> list[int]:
    rows = await log.sql.fetch("select position from ingest_jobs where queue = $1 order by position", queue)
    return [row[0] for row in rows]


async def request(log: Log, position: int) -> Recorded:
    (recorded,) = await log.read(position - 1, through=position)
    return recorded


async def upload(log: Log, position: int) -> bytes:
    return await log.sql.fetchval("select upload from ingest_jobs where position = $1", position) or b""


async def report(log: Log, position: int, progress: str) -> None:
    await log.sql.execute("update ingest_jobs set progress = $2 where position = $1", position, progress)


async def progress(log: Log, job_id: str) -> str | None:
    text: str | None = await log.sql.fetchval("select progress from ingest_jobs where id = $1", job_id)
    return text


async def remove(log: Log, position: int) -> None:
    await log.sql.execute("delete from ingest_jobs where position = $1", position)
