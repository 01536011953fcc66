/** Progress, leadership, the fence, dead letters, and how far a projector had got before a reset. */
export const progress = (schema: string): string => `
create table ${schema}.progress (
  projector text collate "C" not null,
  lane integer not null,
  generation uuid not null default gen_random_uuid(),
  source_id text not null,
  store_id text not null,
  selection_id text not null,
  filter text not null,
  revision integer not null,
  lanes integer not null,
  lane_key text not null,
  position bigint not null default 0,
  event_id text,
  event_count bigint not null default 0,
  epoch text not null default '',
  updated_at timestamptz not null default now(),
  primary key (projector, lane)
) with (fillfactor = 30);

-- A lane's advisory lock has the key (this table's oid, the row's id). A session leader holds it
-- for its whole term and has a pid; a lease leader holds it in each transaction and has a lease.
create table ${schema}.leaders (
  projector text collate "C" not null,
  lane integer not null,
  id integer generated always as identity,
  term uuid,
  pid integer,
  lease_until timestamptz,
  timeout_ms integer,
  halt json,
  primary key (projector, lane)
) with (fillfactor = 30);

create view ${schema}.leadership as
select l.projector, l.lane, l.term, held.pid, l.lease_until, l.timeout_ms, l.halt,
  held.pid is not null or coalesce(l.lease_until > clock_timestamp(), false) as led
from ${schema}.leaders l
left join pg_catalog.pg_locks held on held.locktype = 'advisory' and held.granted
  and held.database = (select oid from pg_catalog.pg_database where datname = current_database())
  and held.classid = l.tableoid and held.objid = l.id::oid and held.objsubid = 2;

-- The supervisors that offer to share the lanes of some projectors. Only a hint: leadership decides.
create table ${schema}.members (
  member uuid primary key,
  projectors jsonb not null,
  expires_at timestamptz not null
) with (fillfactor = 30);

create table ${schema}.dead_letters (
  projector text collate "C" not null,
  position bigint not null,
  event_id text not null,
  stream text not null,
  version bigint not null,
  type text not null,
  data text,
  metadata text,
  recorded_at timestamptz not null,
  replaying boolean not null,
  error text not null,
  attempts integer not null,
  skipped_at timestamptz not null default now(),
  primary key (projector, position)
);

create table ${schema}.replays (
  projector text collate "C" primary key,
  replays json not null
);

create function ${schema}.take_leadership(
  projector text, lane integer, term uuid, by_session boolean, timeout_ms integer
) returns boolean language plpgsql as $$
declare
  leader record;
begin
  insert into ${schema}.leaders (projector, lane)
  select take_leadership.projector, take_leadership.lane
  where not exists (
    select from ${schema}.leaders l
    where l.projector = take_leadership.projector and l.lane = take_leadership.lane)
  on conflict do nothing;
  select l.tableoid::integer as class, l.id, l.lease_until into leader from ${schema}.leaders l
  where l.projector = take_leadership.projector and l.lane = take_leadership.lane;
  -- The lease comes first: trying the lock could make a living leader's next transaction miss it.
  if leader.lease_until > clock_timestamp() then return false; end if;
  if not pg_try_advisory_xact_lock(leader.class, leader.id) then return false; end if;
  update ${schema}.leaders l set
    term = take_leadership.term,
    pid = case when by_session then pg_backend_pid() end,
    lease_until = case when not by_session
      then clock_timestamp() + take_leadership.timeout_ms * interval '1 millisecond' end,
    timeout_ms = take_leadership.timeout_ms,
    halt = null
  where l.projector = take_leadership.projector and l.lane = take_leadership.lane
    and (l.lease_until is null or l.lease_until <= clock_timestamp());
  if not found then return false; end if;
  if by_session then perform pg_advisory_lock(leader.class, leader.id); end if;
  return true;
end $$;

-- Whether a term still stands. A lease is renewed once a tenth of it has passed.
create function ${schema}.keep_leadership(projector text, lane integer, term uuid)
returns boolean language plpgsql as $$
declare
  leader record;
begin
  select l.pid, l.lease_until, l.timeout_ms * interval '1 millisecond' as timeout into leader
  from ${schema}.leaders l
  where l.projector = keep_leadership.projector and l.lane = keep_leadership.lane
    and l.term = keep_leadership.term and (l.pid is null or l.pid = pg_backend_pid());
  if found and leader.lease_until < clock_timestamp() + leader.timeout * 0.9 then
    update ${schema}.leaders l set lease_until = clock_timestamp() + leader.timeout
    where l.projector = keep_leadership.projector and l.lane = keep_leadership.lane
      and l.term = keep_leadership.term;
  end if;
  return found;
end $$;

-- Gives the transaction's id, or null to a runner that no longer leads or whose progress is stale.
-- Lock order: the advisory lock, the progress row, the model's rows, the leader's row. The term is
-- read in a snapshot taken after the advisory lock, which every new leader must take too.
create function ${schema}.open_fence(
  projector text, lane integer, term uuid, generation uuid, at_position bigint
) returns xid8 language plpgsql as $$
declare
  locked boolean;
begin
  select pg_try_advisory_xact_lock(l.tableoid::integer, l.id) into locked from ${schema}.leaders l
  where l.projector = open_fence.projector and l.lane = open_fence.lane
    and l.term = open_fence.term;
  if locked is not true then return null; end if;
  perform from ${schema}.progress p
  join ${schema}.leaders l on l.projector = p.projector and l.lane = p.lane
  where p.projector = open_fence.projector and p.lane = open_fence.lane
    and p.generation = open_fence.generation and p.position = at_position
    and l.term = open_fence.term and (l.pid is null or l.pid = pg_backend_pid())
  for update of p;
  return case when found then pg_current_xact_id() end;
end $$;

-- Moves progress. It raises rather than reports, so that COMMIT can be sent right behind it.
create function ${schema}.close_fence(
  projector text, lane integer, term uuid, generation uuid, at_position bigint, xact xid8,
  to_position bigint, event_id text, event_count bigint, epoch text
) returns void language plpgsql as $$
begin
  update ${schema}.progress p set
    position = to_position, event_id = close_fence.event_id, event_count = close_fence.event_count,
    epoch = close_fence.epoch, updated_at = clock_timestamp()
  where p.projector = close_fence.projector and p.lane = close_fence.lane
    and p.generation = close_fence.generation and p.position = at_position
    and pg_current_xact_id() = xact;
  if not found or not ${schema}.keep_leadership(projector, lane, term) then
    raise 'the fence is closed to this runner' using errcode = 'TM100';
  end if;
end $$;
`;
