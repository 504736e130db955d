-- Read tables. `tradetape rebuild` recreates them from the record.

create table runs (
    id       text primary key,
    position bigint not null unique,
    status   text not null,
    symbol   text not null,
    view     json not null
);
create index runs_by_status on runs (status, position);
create index runs_by_symbol on runs (symbol, position);

create table orders (
    id       text primary key,
    position bigint not null unique,
    status   text not null,
    symbol   text not null,
    view     json not null
);

-- Operational tables. They are off the tape, and losing them loses no fact.

create table run_tokens (
    run_id     text primary key,
    token_hash bytea not null unique
);
