import { OBSTACLES } from "../../src/core/adoption.ts";
import type { FittedTable, TableColumn } from "../../src/core/fit_layout.ts";
import { literal } from "../../src/postgres/query.ts";
import { ON_INDEX, readsSql } from "../store/001_reads.ts";
import { columnOf, inStream, keyNames, sameKey, tableName } from "./001_columns.ts";
import { FORGOTTEN } from "./001_history.ts";

/** The SQLSTATE of a read that met an obstacle. The error's detail names which. */
export const OBSTRUCTED = "TM010";

/** The view `events`, the store's own readers on top of it, and what stops them. */
export function adoptedReadsSql(schema: string, table: FittedTable): string {
  const { data, metadata } = table.columns;
  const keys = keyNames(table);
  const key = table.key.map(columnOf);
  const text = (value: string, column?: TableColumn): string =>
    column?.type === "bytea" ? `${schema}.utf8(${value})` : `${value}::text`;
  return `
create function ${schema}.checked_utf8(bytes bytea) returns text
language plpgsql stable strict as $fn$
begin
  if substr(bytes, 1, 3) = decode('efbbbf', 'hex') then bytes := substr(bytes, 4); end if;
  return convert_from(bytes, 'UTF8');
exception when character_not_in_repertoire or untranslatable_character then
  return null;
end $fn$;

-- Null for bytes that are not text. ASCII, which has nothing to escape, needs no subtransaction.
create function ${schema}.utf8(bytes bytea) returns text language sql stable
return case when octet_length(encode(bytes, 'escape')) = octet_length(bytes)
  then convert_from(bytes, 'UTF8') else ${schema}.checked_utf8(bytes) end;

-- "distinct on" leaves the planner one way to join, by a look-up for each event, and lets it drop
-- the join from a query that reads no payload.
create view ${schema}.events as
select n.position, n.id, n.stream, n.version, n.type, n.recorded_at, n.size,
  case when n.deleted and n.type = ${FORGOTTEN} then 'null' else ${
    text("t.data", data)
  } end as data,
  ${
    metadata?.type === "bytea"
      ? `case when t.metadata <> '' then coalesce(${text("t.metadata", metadata)}, '') end`
      : `nullif(t.metadata::text, '')`
  } as metadata
from ${schema}.numbered n left join lateral (
  select distinct on (${key.join(", ")})
    ${key.map((column, index) => `${column} as ${keys[index]}`).join(", ")},
    ${columnOf(data!)} as data, ${metadata ? columnOf(metadata) : "null::text"} as metadata
  from only ${tableName(table)} t
  where ${key.map((column, index) => `${column} = n.${keys[index]}`).join(" and ")}
) t on ${sameKey(table, "t", "n")} and not n.deleted;

${readsSql(schema)}

create function ${schema}.obstacle() returns text language plpgsql stable as $fn$
begin
  return (
    select case
      when exists (select from pg_inherits where inhparent = a.adopted) then 'inherited'
      when exists (
        select from pg_class c join pg_namespace s on s.oid = c.relnamespace
        where c.relname = a.table_name and s.nspname = a.table_schema and c.oid <> a.adopted
          and c.relkind in ('r', 'p')
      ) then 'replaced'
      when not exists (
        select from pg_index i
        where i.indrelid = a.adopted and i.indisunique and i.indisvalid and i.indpred is null
          and (i.indkey::int2[])[0:i.indnkeyatts - 1] <@ array(
            select d.refobjsubid::int2 from pg_rewrite r join pg_depend d
              on d.classid = 'pg_rewrite'::regclass and d.objid = r.oid
            where r.ev_class = $name$${schema}.keys$name$::regclass and d.refobjsubid > 0)
      ) then 'keyless'
      when not a.complete then 'unnumbered'
      when not ${schema}.attached() then 'detached'
      when exists (select from ${schema}.changes) then 'changed'
    end from ${schema}.adoption a);
end $fn$;

-- Every horizon and every page asks for the epoch in its own snapshot, so none can pass a row that
-- has no position.
alter function ${schema}.epoch() rename to server_epoch;
create function ${schema}.check_obstacle() returns void language plpgsql stable as $fn$
declare
  obstacle constant text := ${schema}.obstacle();
begin
  if obstacle is null then return; end if;
  raise exception using errcode = '${OBSTRUCTED}', detail = obstacle,
    message = ${literal(JSON.stringify(OBSTACLES))}::json ->> obstacle;
end $fn$;

create function ${schema}.epoch() returns text language plpgsql stable as $fn$
begin
  perform ${schema}.check_obstacle();
  return ${schema}.server_epoch();
end $fn$;

${readStreamSql(schema)}`;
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
      floor(extract(epoch from e.recorded_at) * 1000)::bigint, null::bigint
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
