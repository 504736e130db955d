-- The record: events and blobs. Nothing here can be changed or removed once it is committed.

create table log_head (
    only_row boolean primary key default true check (only_row),
    position bigint not null
) with (fillfactor = 10);
insert into log_head (position) values (0);

create table events (
    position       bigint primary key,
    event_id       uuid not null constraint events_id_unique unique,
    stream         text not null,
    stream_version integer not null,
    type           text not null,
    version        integer not null,
    correlation_id text,
    causation_id   uuid,
    recorded_at    timestamptz not null,
    effective_at   timestamptz,
    hash           bytea not null,
    -- json, not jsonb: the hash covers these exact bytes, and jsonb would reorder them.
    body           json not null check (octet_length(body::text) <= 65536),
    unique (stream, stream_version)
);
create index events_by_correlation on events (correlation_id, position) where correlation_id is not null;
create index events_by_type on events (type, position);

create table blobs (
    sha256 bytea primary key,
    data   bytea not null
);

create function refuse_change() returns trigger language plpgsql as $$
begin
    raise exception '% is append-only: % is refused', tg_table_name, lower(tg_op)
        using errcode = 'insufficient_privilege';
end $$;

create trigger append_only before update or delete or truncate on events
    for each statement execute function refuse_change();
create trigger append_only before update or delete or truncate on blobs
    for each statement execute function refuse_change();
create trigger append_only before delete or truncate on log_head
    for each statement execute function refuse_change();

create type draft as (
    event_id       uuid,
    stream         text,
    type           text,
    version        integer,
    correlation_id text,
    causation_id   uuid,
    effective_at   timestamptz,
    body           text
);

-- The only way in. Services may call this but not insert, so no client can leave a gap or break a chain.
--
-- Positions come from one counter row, whose lock lasts until commit. Position order is therefore commit
-- order, and a rollback hands its numbers back. A sequence gives neither, and a reader that had passed 11
-- would never see a late 10.
--
-- `expected` is the version that the first draft's stream must have now, or null for any.
-- Returns the position of the last event.
create function append_events(drafts draft[], blob_data bytea[], expected integer) returns bigint
language plpgsql security definer set search_path from current as $$
declare
    d             draft;
    next_position bigint;
    last_version  integer;
    last_hash     bytea;
    last_stream   text;
    now_at        timestamptz;
begin
    -- Blobs go first and in a fixed order, so that writers neither deadlock nor hold the counter for them.
    if cardinality(blob_data) > 0 then
        insert into blobs select sha256(b), b from unnest(blob_data) b order by 1 on conflict do nothing;
    end if;

    update log_head set position = position + cardinality(drafts)
        returning position - cardinality(drafts) into next_position;
    now_at := clock_timestamp();

    foreach d in array drafts loop
        if d.stream is distinct from last_stream then
            select stream_version, hash into last_version, last_hash
                from events where stream = d.stream order by stream_version desc limit 1;
            last_version := coalesce(last_version, 0);
            if last_stream is null and expected <> last_version then
                raise exception '% is at version %, not %', d.stream, last_version, expected
                    using errcode = 'serialization_failure';
            end if;
            last_stream := d.stream;
        end if;

        next_position := next_position + 1;
        last_version := last_version + 1;
        last_hash := sha256(coalesce(last_hash, '') || convert_to(concat_ws(E'\n',
            d.event_id, d.stream, last_version, d.type, d.version,
            coalesce(d.correlation_id, ''), coalesce(d.causation_id::text, ''),
            (extract(epoch from now_at) * 1000000)::bigint,
            coalesce((extract(epoch from d.effective_at) * 1000000)::bigint::text, ''),
            d.body), 'UTF8'));
        insert into events values (
            next_position, d.event_id, d.stream, last_version, d.type, d.version,
            d.correlation_id, d.causation_id, now_at, d.effective_at, last_hash, d.body::json);
    end loop;

    -- The payload lets a listener wake only those who follow that run.
    perform pg_notify('tradetape', c) from (select distinct coalesce(correlation_id, '') c from unnest(drafts)) ids;
    return next_position;
end $$;
revoke execute on function append_events from public;

-- How far each consumer has got. It commits with the consumer's effect.
create table checkpoints (
    consumer text primary key,
    position bigint not null default 0
) with (fillfactor = 10);
