-- Market data. `tradetape rebuild` recreates it from the record.

-- Every kind of market data, so that one query holds the rule "known by then, logged by then".
create table market_data (
    symbol   text not null,
    -- Intraday bars are a kind for each interval, such as "bars:15m", so that a daily read never touches them.
    kind     text not null,
    known_at timestamptz not null,
    key      text not null,
    -- Of the event that brought it. A run ignores rows past the position that it pinned.
    position bigint not null,
    body     json not null,
    primary key (symbol, kind, known_at, key, position)
);

-- Ingest's work in hand: imports, audits and requests for data. A row goes when its outcome is recorded.
create table ingest_jobs (
    -- Of the event that asked for it. Null only inside the transaction that appends that event.
    position bigint unique,
    queue    text not null,
    id       text not null,
    progress text,
    -- A file on its way from the API. It stays out of the record, which could never forget it.
    upload   bytea
);
alter table ingest_jobs alter upload set storage external;
