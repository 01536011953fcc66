/**
 * Settings for a function whose plans must walk an index however small the table was when they
 * were made. A disabled plan's cost would turn JIT on.
 */
export const ON_INDEX = `set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan`;

// A stable function sees the snapshot of the statement that calls it, in all of its queries.
const READER = `language plpgsql stable ${ON_INDEX}`;

const COLUMNS = `e.id::text, e.stream::text, e.version::bigint, e.type::text`;

/** When a row was recorded, in milliseconds. The addend is above the error of the multiplication. */
export function recordedMs(row: string): string {
  return `floor(date_part('epoch', ${row}.recorded_at) * 1000 + 0.0005)::bigint`;
}

/** Whether the filter in the parameters types, prefix and regex takes a row. */
export function takes(row: string, filter: string = ""): string {
  return `((${filter}types is null or ${row}.type collate "C" = any(${filter}types))
      and (${filter}prefix is null or starts_with(${row}.stream collate "C", ${filter}prefix))
      and (${filter}regex is null or ${row}.stream collate "C" ~ ${filter}regex))`;
}

/**
 * The readers' half of the order. It needs `orderSql`, and a table or view `events` with the
 * columns position, id, stream, version (from 1), type, data, metadata, recorded_at and size, which
 * can be walked by position and by (stream, version). `data` and `metadata` may be json or text.
 */
export function readsSql(schema: string): string {
  const events = `${schema}.events`;
  const lastAtOrBelow = (limit: string): string =>
    `from ${events} e where e.position <= ${limit} order by e.position desc limit 1`;
  // The last event of a window that starts at the next event, so that no gap leaves it empty.
  const edge = (width: number): string =>
    `select e.position into edge ${
      lastAtOrBelow(`least(through, ${width} + (
    select n.position from ${events} n where n.position > after order by n.position limit 1))`)
    };`;
  const streamPage = (comparison: string, order: string): string =>
    `return query
    select e.position, ${COLUMNS}, e.data::text, e.metadata::text, ${recordedMs("e")}, null::bigint
    from (
      select e.*, sum(e.size) over (order by e.version ${order} rows unbounded preceding) as bytes
      from ${events} e
      where e.stream = name and e.version ${comparison}
      order by e.version ${order} limit max_events
    ) e
    where e.bytes - e.size < max_bytes order by e.version ${order};`;
  return `
create type ${schema}.event_row as (
  position bigint, id text, stream text, version bigint, type text, data text, metadata text,
  recorded_ms bigint, count bigint
);

-- Changes whenever the log may have lost events. Fails on a standby, which cannot see the
-- primary's locks.
create function ${schema}.epoch() returns text language plpgsql stable as $fn$
begin
  if pg_is_in_recovery() then
    raise exception 'this server is a standby, and the order of events is known only on the primary'
      using errcode = 'read_only_sql_transaction';
  end if;
  return extract(epoch from pg_postmaster_start_time())::text || '/' ||
    $name$${events}$name$::regclass::oid::text;
end $fn$;

-- The head comes from a snapshot taken before the locks are read. Whatever was open below it is
-- then either still announced, or over and so settled for every later snapshot.
create function ${schema}.horizon(
  out epoch text, out head bigint, out head_id text, out safe bigint, out safe_id text
) ${READER} as $fn$
declare
  announced bigint;
begin
  epoch := ${schema}.epoch();
  select e.position, e.id into head, head_id from ${events} e order by e.position desc limit 1;
  select min(a.position) into announced from ${schema}.announcements a;
  if announced < head then
    select e.position, e.id into safe, safe_id ${lastAtOrBelow("announced")};
  else
    safe := head;
    safe_id := head_id;
  end if;
end $fn$;

create function ${schema}.holds(at bigint, event_id text) returns boolean ${READER} as $fn$
begin
  return at = 0 or exists (select from ${events} e where e.position = at and e.id::text = event_id);
end $fn$;

create function ${schema}.check_horizon(at bigint, event_id text, epoch text) returns void
language plpgsql stable as $fn$
begin
  if epoch <> ${schema}.epoch() or not ${schema}.holds(at, event_id) then
    raise exception 'the horizon is from before a restart or a restore' using errcode = 'TM001';
  end if;
end $fn$;

-- The selected events in one window. The last row is how far it looked, and has no type unless it
-- is selected. A null after_epoch is a cursor with no history to check.
create function ${schema}.read_page(
  after bigint, after_id text, after_count bigint, after_epoch text,
  through bigint, through_id text, epoch text,
  types text[], prefix text, regex text, max_events bigint, max_bytes bigint
) returns setof ${schema}.event_row ${READER} set work_mem = '32MB' as $fn$
declare
  edge bigint;
begin
  perform ${schema}.check_horizon(through, through_id, epoch);
  if after_epoch is not null then
    if not ${schema}.holds(after, after_id) or after_epoch <> epoch and
      after_count <> (select count(*) from ${events} e where e.position <= after)
    then
      raise exception 'the log has changed behind the cursor' using errcode = 'TM002';
    end if;
  end if;
  if through <= after then return; end if;
  -- Elsewhere a regular expression does not see code points, and would select other streams.
  if regex is not null and getdatabaseencoding() not in ('UTF8', 'LATIN1') then
    raise exception 'a stream pattern needs a UTF8 database, and this one is %. Select by prefix',
      getdatabaseencoding() using errcode = 'feature_not_supported';
  end if;
  ${edge(20_000)}
  return query
  select e.position, e.id::text, e.stream::text, e.version::bigint,
    case when e.taken then e.type::text end, case when e.taken then e.data::text end,
    case when e.taken then e.metadata::text end, ${recordedMs("e")}, after_count + e.seen
  from (
    select e.*, sum(e.size) over (order by e.position rows unbounded preceding) as bytes
    from (
      select e.*, ${takes("e")} as taken,
        row_number() over (order by e.position rows unbounded preceding) as seen
      from ${events} e where e.position > after and e.position <= edge order by e.position
    ) e
    where e.taken or e.position = edge order by e.position limit max_events
  ) e
  where e.bytes - e.size < max_bytes order by e.position;
end $fn$;

-- A row with only the stream's current version, and then its events from version "start" on.
create function ${schema}.read_stream(
  name text, start bigint, backwards boolean, max_events bigint, max_bytes bigint
) returns setof ${schema}.event_row ${READER} set work_mem = '32MB' as $fn$
declare
  head ${schema}.event_row;
begin
  select e.version into head.version from ${events} e
  where e.stream = name order by e.version desc limit 1;
  return next head;
  if backwards then
    ${streamPage("<= start", "desc")}
  else
    ${streamPage(">= start", "asc")}
  end if;
end $fn$;

create function ${schema}.seek(
  target bigint, through bigint, through_id text, epoch text,
  out at bigint, out event_id text, out total bigint
) ${READER} as $fn$
begin
  perform ${schema}.check_horizon(through, through_id, epoch);
  select e.position, e.id into at, event_id ${lastAtOrBelow("least(target, through)")};
  select count(*) into total from ${events} e where e.position <= at;
end $fn$;

-- The first event in one window that only one filter takes, or else only where the window ended.
create function ${schema}.first_difference(
  after bigint, through bigint,
  a_types text[], a_prefix text, a_regex text, b_types text[], b_prefix text, b_regex text
) returns ${schema}.event_row ${READER} as $fn$
declare
  edge bigint;
  first ${schema}.event_row;
begin
  ${edge(200_000)}
  select e.position, ${COLUMNS} into first.position, first.id, first.stream, first.version, first.type
  from ${events} e
  where e.position > after and e.position <= edge and ${takes("e", "a_")} <> ${takes("e", "b_")}
  order by e.position limit 1;
  first.position := coalesce(first.position, edge);
  return first;
end $fn$;`;
}
