-- Market data. `tradetape rebuild` recreates it from the record.

-- Every kind of market data, so that one query holds the rule "known by then, logged by then".
create table market_data (
    symbol   text not null,
    kind     text not null,
    known_at timestamptz not null,
    key      text not null,
    -- Of the event that brought it. A run ignores rows past the position that it pinned.
    position bigint not null,
    body     json not null,
    primary key (symbol, kind, known_at, key, position)
);

-- A file on its way from the API to ingest. It stays out of the record, which could never forget it.
create table uploads (
    import_id text primary key,
    data      bytea not null
);
alter table uploads alter data set storage external;
