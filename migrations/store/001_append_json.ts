/** `append` for other languages: the writes and the result of `store.append`, as JSON. */
export function appendJsonSql(schema: string): string {
  const show = `${schema}.show_escapes`;
  return `
create function ${schema}.require(holds boolean, rule text) returns void language plpgsql as $fn$
begin
  if holds is not true then
    raise exception 'Cannot append: %.', rule using errcode = 'invalid_parameter_value';
  end if;
end $fn$;

create function ${schema}.name_in(hidden json, what text) returns text language plpgsql as $fn$
declare
  name constant text := ${show}(hidden) #>> '{}';
begin
  perform ${schema}.require(json_typeof(hidden) = 'string' and length(name) between 1 and 255,
    what || ' must be a string of 1 to 255 characters');
  return name;
end $fn$;

-- A version 7 UUID: the time comes first, so that new ids land together in their index.
create function ${schema}.new_id() returns uuid language sql volatile
return (lpad(to_hex((extract(epoch from clock_timestamp()) * 1000)::bigint), 12, '0') || '7' ||
  substr(replace(gen_random_uuid()::text, '-', ''), 14))::uuid;

create function ${schema}.append(writes json, notify boolean default true) returns json
language plpgsql as $fn$
declare
  given json := ${schema}.hide_escapes(writes);
  item json;
  event json;
  w int := 0;
  i int := 0;
  bytes bigint := 0;
  size bigint;
  streams text[] := '{}';
  expects bigint[] := '{}';
  counts int[] := '{}';
  earlier int[];
  owners int[] := '{}';
  steps int[] := '{}';
  ids uuid[] := '{}';
  types text[] := '{}';
  payloads json[] := '{}';
  metadatas json[] := '{}';
  result record;
begin
  if json_typeof(given) = 'object' then given := json_build_array(given); end if;
  perform ${schema}.require(json_typeof(given) = 'array', 'give a write or an array of writes');
  for item in select json_array_elements(given) loop
    w := w + 1;
    streams[w] := ${schema}.name_in(item -> 'stream', 'stream');
    perform ${schema}.require((item -> 'expect')::text ~ '^([0-9]{1,16}|"any"|"exists")$',
      'expect must be a version, "exists" or "any"');
    expects[w] := replace(replace(item ->> 'expect', 'any', '-1'), 'exists', '-2');
    perform ${schema}.require(json_typeof(item -> 'events') = 'array', 'events must be an array');
    counts[w] := 0;
    for event in select json_array_elements(item -> 'events') loop
      i := i + 1;
      counts[w] := counts[w] + 1;
      owners[i] := w;
      steps[i] := counts[w];
      ids[i] := coalesce((event ->> 'id')::uuid, ${schema}.new_id());
      types[i] := ${schema}.name_in(event -> 'type', 'type');
      payloads[i] := ${show}(event -> 'data');
      metadatas[i] := ${show}(nullif((event -> 'metadata')::text, 'null')::json);
      size := octet_length(payloads[i]::text) + coalesce(octet_length(metadatas[i]::text), 0);
      bytes := bytes + size;
      perform ${schema}.require(payloads[i] is not null, 'every event needs data'),
        ${schema}.require(coalesce(json_typeof(metadatas[i]), 'object') = 'object',
          'metadata must be an object'),
        ${schema}.require(size <= 8388608, 'an event may have at most 8 MiB'),
        ${schema}.require(i <= 100000 and bytes <= 67108864,
          'an append may have at most 100,000 events and 64 MiB');
    end loop;
  end loop;
  earlier := array(
    select sum(n) over (partition by s order by o) - n
    from unnest(streams, counts) with ordinality as x(s, n, o) order by o);
  for e in 1..i loop steps[e] := steps[e] + earlier[owners[e]]; end loop;

  result := ${schema}.append_columns(streams, expects, earlier, owners, steps, ids, types, payloads,
    metadatas, false, true, false, notify is not false,
    coalesce(nullif(extract(epoch from current_setting('lock_timeout')::interval) * 1000, 0),
      5000)::int);

  -- Errors, because a caller who ignores the result must not take these for success.
  w := result.refused[1];
  if result.outcome = 'conflict' then
    raise exception 'Stream % is not at the expected version.', to_json(streams[w])
      using errcode = 'TM409', detail = json_build_object('stream', streams[w],
        'expected', given -> (w - 1) -> 'expect', 'actual', result.versions[w] + earlier[w]);
  elsif result.outcome = 'reused' then
    raise exception 'Event id % was used for another append.', ids[w] using errcode = 'TM410';
  end if;
  return json_build_object(
    'position', coalesce(result.drawn[i], 0),
    'versions', (
      select coalesce(json_object_agg(s, version), '{}') from (
        select s, max(v) + sum(n) as version
        from unnest(streams, result.versions, counts) as x(s, v, n) group by s) x),
    'ids', ids);
end $fn$;`;
}
