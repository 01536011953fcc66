import { OBSTACLES } from "../../src/core/adoption.ts";
import type { FittedTable } from "../../src/core/fit_layout.ts";
import { literal } from "../../src/postgres/query.ts";
import { readsSql } from "../store/001_reads.ts";
import { columnOf, keyNames, sameKey, tableName } from "./001_columns.ts";
import { pagesSql, payloadTexts } from "./001_pages.ts";

/** The SQLSTATE of a read that met an obstacle. The error's detail names which. */
export const OBSTRUCTED = "TM010";

/** The view `events`, the store's own readers on top of it, and what stops them. */
export function adoptedReadsSql(schema: string, table: FittedTable): string {
  const { data, metadata } = table.columns;
  const same = sameKey(table, "t", "n");
  const keys = keyNames(table);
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

create view ${schema}.payloads as
select ${table.key.map((column, index) => `${columnOf(column)} as ${keys[index]}`).join(", ")},
  ${columnOf(data!)} as data, ${metadata ? columnOf(metadata) : "null::text"} as metadata
from only ${tableName(table)} t;

-- "distinct on" leaves the planner one way to join, by a look-up for each event, and lets it drop
-- the join from a query that reads no payload.
create view ${schema}.events (position, id, stream, version, type, recorded_at, size, data, metadata)
as select n.position, n.id, n.stream, n.version, n.type, n.recorded_at, n.size,
  ${payloadTexts(schema, table)}
from ${schema}.numbered n left join lateral (
  select distinct on (${keys.join(", ")}) * from ${schema}.payloads t where ${same}
) t on ${same} and not n.deleted;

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

${pagesSql(schema, table)}`;
}
