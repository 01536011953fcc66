import { positions, wakeUp } from "./001_order.ts";
import { ON_INDEX } from "./001_reads.ts";

const BEGIN = `if whole and current_setting('transaction_isolation') <> 'read committed' then
    raise exception 'Tidemark appends in read committed, and will now ask for it'
      using errcode = 'TM003';
  end if;
  if current_setting('synchronous_commit') = 'off' then
    done := set_config('synchronous_commit', 'on', true);
  end if;
  done := set_config('lock_timeout', lock_ms::text, true);`;

// The update makes a stricter transaction with an older snapshot fail. Once is enough: more would
// chain up row versions.
const LOCK_HEAD = `on conflict (stream) do update set locked_by = excluded.locked_by
  where h.locked_by <> excluded.locked_by`;

function meets(expect: string, actual: string): string {
  return `${expect} in (${actual}, -1) or ${expect} = -2 and ${actual} > 0`;
}

/** The functions that add events. They trust their callers to have checked them. */
export function appendSql(schema: string): string {
  const events = `${schema}.events`;
  const insert = (versionIdStreamType: string, data: string, metadata: string): string =>
    `insert into ${events} (position, recorded_at, version, id, stream, type, data, metadata, size)
    select nextval(${positions(schema)}), statement_timestamp(), ${versionIdStreamType},
      ${data}, ${metadata}, octet_length(${data}::text) + coalesce(octet_length(${metadata}::text), 0)`;
  return `
-- PostgreSQL cannot take apart JSON that holds U+0000 or half a surrogate pair. These two hide
-- every such escape from it, and bring it back.
create function ${schema}.hide_escapes(value json) returns json language sql immutable
return replace(replace(value::text, chr(92) || '/', chr(92) || '//'),
  chr(92) || 'u', chr(92) || '/u')::json;

create function ${schema}.show_escapes(value json) returns json language sql immutable
return replace(replace(value::text, chr(92) || '/u', chr(92) || 'u'),
  chr(92) || '//', chr(92) || '/')::json;

create function ${schema}.same_json(a json, b json) returns boolean language plpgsql as $fn$
begin
  if a::text = b::text then return true; end if;
  return a::jsonb = b::jsonb;
exception when data_exception then
  return ${schema}.hide_escapes(a)::jsonb = ${schema}.hide_escapes(b)::jsonb;
end $fn$;

-- Each write has a stream, an expected version (-1 is any, -2 is exists), and the number of events
-- that earlier writes here add to that stream. Each event has its write, and its step from the
-- version that the stream had before the call.
--
-- It gives each write's version before the call, the positions of the events, and an outcome:
--   appended  every write that is not in "refused" is stored
--   conflict  the writes in "refused" expected another version, and nothing is stored
--   repeated  these very events were stored before, and this is what that call gave
--   reused    the id of the event in "refused" is taken, and nothing is stored
-- None of these is an error, so that the caller's transaction stays usable.
create function ${schema}.append_columns(
  streams text[], expects bigint[], earlier int[],
  writes int[], steps int[], ids uuid[], types text[], payloads json[], metadatas json[],
  -- Whether the writes are separate appends, which stand or fall alone.
  separate boolean,
  -- Whether any id can have been used before.
  old_ids boolean,
  -- Whether this statement is the whole transaction.
  whole boolean,
  wake boolean, lock_ms int,
  out outcome text, out versions bigint[], out drawn bigint[], out refused int[]
) language plpgsql ${ON_INDEX} set lock_timeout = 0 as $fn$
declare
  passed boolean[];
  actual bigint;
  first bigint;
  done text;
begin
  ${BEGIN}

  -- Streams are locked in one order, so that appends cannot deadlock, and before positions are
  -- drawn, so that position order agrees with version order.
  insert into ${schema}.stream_heads as h
  select distinct s collate "C", pg_current_xact_id() from unnest(streams) s order by 1
  ${LOCK_HEAD};

  if old_ids then
    select min(e.position + 0) into first from ${events} e where e.id = any(ids);
  end if;

  -- A later snapshot than the lock's. "+ 0" keeps the plan off the index of positions.
  versions := array(
    select coalesce((
      select e.version from ${events} e
      where e.stream = streams[w] and (first is null or e.position + 0 < first)
      order by e.version desc limit 1), 0)
    from generate_series(1, cardinality(streams)) w);

  if first is not null then
    select array_agg(e.position order by i),
      array_agg(i order by i) filter (where e.position is not null),
      array_agg(i order by i) filter (where not e.same)
    into drawn, writes, refused
    from generate_series(1, cardinality(ids)) i left join lateral (
      select e.position, e.stream = streams[writes[i]] and e.type = types[i]
        and e.version = versions[writes[i]] + steps[i]
        and ${schema}.same_json(e.data, payloads[i]) as same
      from ${events} e where e.id = ids[i] limit 1
    ) e on true;
    if refused is null and cardinality(writes) < cardinality(ids) then refused := writes; end if;
    outcome := case when refused is null and not separate then 'repeated' else 'reused' end;
    return;
  end if;

  for w in 1..cardinality(streams) loop
    actual := versions[w] + earlier[w];
    passed[w] := ${meets("expects[w]", "actual")};
    if not passed[w] then refused := refused || w; end if;
  end loop;
  outcome := case when refused is null or separate then 'appended' else 'conflict' end;
  if outcome = 'conflict' or cardinality(ids) = 0 then return; end if;

  done := ${schema}.announce();
  with stored as (
    ${
    insert(
      "versions[writes[i]] + steps[i], ids[i], streams[writes[i]], types[i]",
      "payloads[i]",
      "metadatas[i]",
    )
  }
    from generate_series(1, cardinality(ids)) i where passed[writes[i]]
    returning position
  )
  select array_agg(position) into drawn from stored;
  if wake then done := ${wakeUp(schema)}; end if;
end $fn$;

-- The same for one event with a new id, in half the time.
create function ${schema}.append_one(
  name text, expect bigint, new_id uuid, new_type text, payload json, new_metadata json,
  whole boolean, wake boolean, lock_ms int,
  out outcome text, out versions bigint[], out drawn bigint[], out refused int[]
) language plpgsql ${ON_INDEX} set lock_timeout = 0 as $fn$
declare
  actual bigint;
  done text;
begin
  ${BEGIN}
  insert into ${schema}.stream_heads as h values (name, pg_current_xact_id()) ${LOCK_HEAD};
  select e.version into actual from ${events} e
  where e.stream = name order by e.version desc limit 1;
  actual := coalesce(actual, 0);
  versions := array[actual];
  if not (${meets("expect", "actual")}) then
    outcome := 'conflict';
    refused := '{1}';
    return;
  end if;
  done := ${schema}.announce();
  ${insert("actual + 1, new_id, name, new_type", "payload", "new_metadata")}
  returning array[position] into drawn;
  outcome := 'appended';
  if wake then done := ${wakeUp(schema)}; end if;
end $fn$;`;
}
