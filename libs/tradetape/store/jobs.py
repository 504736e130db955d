"""Ingest's work queues. A job stays until its outcome commits, so it survives any crash."""

from typing import Literal

from tradetape.events import Draft, Recorded
from tradetape.store.log import Log

# Ingest watches a queue's name as it would a correlation id.
Queue = Literal["files", "fetches"]


async def put(log: Log, queue: Queue, position: int, job_id: str) -> None:
    """Queue the event at `position`."""
    await log.sql.execute("insert into ingest_jobs values ($1, $2, $3) on conflict do nothing", position, queue, job_id)
    await log.sql.execute("select pg_notify('tradetape', $1)", queue)


async def put_upload(log: Log, request: Draft, content: bytes) -> None:
    """Record a request and queue it with its file. Call in a transaction."""
    # The file goes first, as appending holds up every other writer until the commit.
    await log.sql.execute(
        "insert into ingest_jobs values (null, 'files', $1, null, $2)", request.correlation_id, content
    )
    await log.sql.execute("update ingest_jobs set position = $1 where position is null", await log.append(request))
    await log.sql.execute("select pg_notify('tradetape', 'files')")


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
