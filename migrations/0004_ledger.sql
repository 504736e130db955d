-- The ledger of model calls. It is written in the same transaction as each call's events, so that a budget
-- never trails the record. `tradetape rebuild` recreates both tables from those events.

create table calls (
    run_id           text,
    call             text,
    attempt          integer,
    role             text not null,
    model            text not null,
    purpose          text not null,
    day              date not null,
    scopes           text[] not null,
    sender           text not null,
    -- open, completed, failed, or reused from a fork's parent.
    state            text not null,
    -- Reserved while the attempt is open, and charged after it.
    usd              numeric not null,
    tokens           bigint not null,
    cost_usd         numeric,
    input_tokens     bigint,
    cached_tokens    bigint,
    output_tokens    bigint,
    reasoning_tokens bigint,
    first_token_ms   integer,
    duration_ms      integer,
    primary key (run_id, call, attempt)
);
create index calls_open on calls (sender) where state = 'open';
create index calls_by_day on calls (day);

-- The totals of `calls` for each budget, so that a check costs the same on a busy day as on a quiet one.
create table spend (
    scope           text primary key,
    charged_usd     numeric not null default 0,
    reserved_usd    numeric not null default 0,
    charged_tokens  bigint not null default 0,
    reserved_tokens bigint not null default 0
) with (fillfactor = 50);

create function end_call(patch jsonb) returns calls language sql as $$
    update calls c set
        (state, usd, tokens, cost_usd, input_tokens, cached_tokens, output_tokens, reasoning_tokens,
            first_token_ms, duration_ms)
        = (p.state, p.usd, p.tokens, p.cost_usd, p.input_tokens, p.cached_tokens, p.output_tokens, p.reasoning_tokens,
            p.first_token_ms, p.duration_ms)
    from jsonb_populate_record(null::calls, patch) p
    where (c.run_id, c.call, c.attempt) = (p.run_id, p.call, p.attempt)
    returning c.*
$$;

create function add_spend(c calls, sign integer) returns void language sql as $$
    update spend set
        charged_usd = charged_usd + sign * c.usd * (c.state <> 'open')::integer,
        reserved_usd = reserved_usd + sign * c.usd * (c.state = 'open')::integer,
        charged_tokens = charged_tokens + sign * c.tokens * (c.state <> 'open')::integer,
        reserved_tokens = reserved_tokens + sign * c.tokens * (c.state = 'open')::integer
    where scope = any(c.scopes)
$$;

-- Record an attempt's start and reserve its worst case, or do neither and return the budgets that lack room.
-- It is one statement, so that no budget stays locked while a client thinks. Caps go with `scopes`; null is none.
create function open_call(drafts draft[], blob_data bytea[], patch jsonb, usd_caps numeric[], token_caps bigint[])
returns setof spend language plpgsql as $$
declare
    c calls := jsonb_populate_record(null::calls, patch);
begin
    -- In a fixed order, and before the log's counter, so that writers cannot deadlock.
    insert into spend (scope) select unnest(c.scopes) order by 1
        on conflict (scope) do update set scope = excluded.scope where false;
    return query
        select s.* from spend s join unnest(c.scopes, usd_caps, token_caps) cap (scope, usd, tokens) using (scope)
        where (c.usd > 0 and s.charged_usd + s.reserved_usd + c.usd > cap.usd)
            or (c.tokens > 0 and s.charged_tokens + s.reserved_tokens + c.tokens > cap.tokens);
    if not found then
        insert into calls select c.*;
        perform add_spend(c, 1);
        perform append_events(drafts, blob_data, null);
    end if;
end $$;

-- Record an attempt's end, and turn its reservation into a charge. Repeating it changes nothing. The one
-- second end that counts is a reply to an attempt that had been given up for lost.
create function close_call(drafts draft[], blob_data bytea[], patch jsonb) returns void language plpgsql as $$
declare
    c calls := jsonb_populate_record(null::calls, patch);
    was calls;
begin
    lock table spend in row exclusive mode;
    select * into strict was from calls where (run_id, call, attempt) = (c.run_id, c.call, c.attempt) for update;
    if was.state = 'open' or (was.state = 'failed' and c.state = 'completed') then
        perform from spend where scope = any(was.scopes) order by scope for update;
        perform add_spend(was, -1), add_spend(end_call(patch), 1);
        perform append_events(drafts, blob_data, null);
    end if;
end $$;
