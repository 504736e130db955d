"""Files waiting to be imported. The table is ingest's work queue, and survives any crash."""

from tradetape.store.log import Log

# Ingest watches this, as it would a correlation id.
CHANNEL = "uploads"


async def put(log: Log, import_id: str, data: bytes) -> None:
    await log.sql.execute("insert into uploads values ($1, $2) on conflict do nothing", import_id, data)
    await log.sql.execute("select pg_notify('tradetape', $1)", CHANNEL)


async def next_waiting(log: Log) -> tuple[str, bytes] | None:
    row = await log.sql.fetchrow("select import_id, data from uploads limit 1")
    return (row[0], row[1]) if row else None


async def remove(log: Log, import_id: str) -> None:
    await log.sql.execute("delete from uploads where import_id = $1", import_id)
