-- Read tables. `tradetape rebuild` recreates them from the record.

-- One line of the runs table. `revision` lets a reader fetch only what has changed since it last looked.
create table run_rows (
    position bigint primary key,
    revision bigint not null,
    line     json not null
);
create index run_rows_by_revision on run_rows (revision, position);

-- The words of a run that has stopped, and the blobs that they came from. The words are cut in Python, so that
-- Chinese needs no extension and no locale changes a result.
create table run_words (
    position bigint primary key,
    words    tsvector not null,
    passages json not null
) with (toast_tuple_target = 128);
create index run_words_by_word on run_words using gin (words);

-- Operational tables. They are off the tape, and hold only hashes of secrets.

-- It outlives a rebuild, so that readers take every rebuilt row for a changed one.
create table run_rows_revision (
    only_row boolean primary key default true check (only_row),
    revision bigint not null
) with (fillfactor = 10);
insert into run_rows_revision (revision) values (0);

create table access_tokens (
    token_hash bytea primary key,
    name       text not null,
    role       text not null,
    created_at timestamptz not null default now(),
    revoked_at timestamptz
);
create unique index access_tokens_by_name on access_tokens (name) where revoked_at is null;

-- Sign-in links and browser sessions. Each stands in for a token, and ends with it.
create table passes (
    pass_hash  bytea primary key,
    kind       text not null,
    token_hash bytea not null,
    expires_at timestamptz not null
);
