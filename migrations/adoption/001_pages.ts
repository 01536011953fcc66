import type { FittedTable, TableColumn } from "../../src/core/fit_layout.ts";
import { ON_INDEX, recordedMs, takes } from "../store/001_reads.ts";
import { inStream, sameKey } from "./001_columns.ts";
import { FORGOTTEN } from "./001_history.ts";

/** The data and the metadata of row `n` of `numbered` as text, from row `t` of `payloads`. */
export function payloadTexts(schema: string, { columns }: FittedTable): string {
  const text = (value: string, column?: TableColumn): string =>
    column?.type === "bytea" ? `${schema}.utf8(${value})` : `${value}::text`;
  // Null would pass for no metadata, so what is not text becomes text that is not JSON.
  const metadata = columns.metadata?.type === "bytea"
    ? `case when t.metadata <> '' then coalesce(${text("t.metadata", columns.metadata)}, '') end`
    : `nullif(t.metadata::text, '')`;
  return `case when n.deleted and n.type = ${FORGOTTEN} then 'null'
    else ${text("t.data", columns.data)} end, ${metadata}`;
}

/** The two readers of `readsSql` that give payloads, as an adopted table needs them. */
export function pagesSql(schema: string, table: FittedTable): string {
  return `${readPageSql(schema, table)}\n${readStreamSql(schema)}`;
}

// Over the view, the store's own would look up the payload of every event that it passes by. So it
// only makes its checks, for a page of no events.
function readPageSql(schema: string, table: FittedTable): string {
  const numbered = `${schema}.numbered`;
  return `
alter function ${schema}.read_page rename to check_page;
create function ${schema}.read_page(
  after bigint, after_id text, after_count bigint, after_epoch text,
  through bigint, through_id text, epoch text,
  types text[], prefix text, regex text, max_events bigint, max_bytes bigint
) returns setof ${schema}.event_row language plpgsql stable ${ON_INDEX} set work_mem = '32MB' as $fn$
declare
  edge bigint;
begin
  perform ${schema}.check_page(after, after_id, after_count, after_epoch, through, through_id,
    epoch, types, prefix, regex, 0, max_bytes);
  select max(position) into edge from ${numbered}
  where position <= least(through, 20000 + (
    select min(position) from ${numbered} where position > after));
  return query
  select n.position, n.id::text, n.stream::text, n.version, case when n.taken then n.type::text end,
    ${payloadTexts(schema, table)}, ${recordedMs("n")}, after_count + n.seen
  from (
    select n.*, sum(n.size) over (order by n.position rows unbounded preceding) as bytes
    from (
      select n.*, row_number() over (order by n.position rows unbounded preceding) as seen,
        ${takes("n")} as taken
      from ${numbered} n where n.position > after and n.position <= edge order by n.position
    ) n
    where n.taken or n.position = edge order by n.position limit max_events
  ) n left join lateral (
    select t.data, t.metadata from ${schema}.payloads t
    where ${sameKey(table, "t", "n")} and n.taken and not n.deleted limit 1
  ) t on true
  where n.bytes - n.size < max_bytes order by n.position;
end $fn$;`;
}

// The caller pages by version, from 1. Here versions may repeat or lie below 1, so a page never
// ends inside a version, and those below 1 go with version 1.
function readStreamSql(schema: string): string {
  const inName = `from ${schema}.numbered n where ${inStream("name")}`;
  const page = (range: string, order: string, between: string): string => `
    select (array_agg(p.version order by p.version ${
    order === "asc" ? "desc" : "asc"
  }))[1] into edge
    from (
      select n.version,
        sum(n.size) over (order by n.version ${order} rows unbounded preceding) - n.size as before
      ${inName} and n.version ${range} order by n.version ${order} limit max_events
    ) p where p.before < max_bytes;
    if edge is null then return; end if;
    return query
    select e.position, e.id::text, e.stream::text, e.version, e.type::text, e.data, e.metadata,
      ${recordedMs("e")}, null::bigint
    from ${schema}.events e
    where ${inStream("name").replaceAll("n.stream", "e.stream")} and e.version between ${between}
    order by e.version ${order}, e.position ${order};`;
  const from = (version: string): string =>
    `case when ${version} > 1 then ${version} else -9223372036854775808 end`;
  return `
create or replace function ${schema}.read_stream(
  name text, start bigint, backwards boolean, max_events bigint, max_bytes bigint
) returns setof ${schema}.event_row language plpgsql stable ${ON_INDEX} as $fn$
declare
  head ${schema}.event_row;
  edge bigint;
begin
  perform ${schema}.check_obstacle();
  select n.version into head.version ${inName} order by n.version desc limit 1;
  return next head;
  if backwards then ${page("<= start", "desc", `${from("edge")} and start`)}
  else ${page(`>= ${from("start")}`, "asc", `${from("start")} and greatest(edge, 1)`)}
  end if;
end $fn$;`;
}
