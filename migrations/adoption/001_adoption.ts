import type { FittedTable, TableColumn } from "../../src/core/fit_layout.ts";
import { layoutText } from "../../src/core/layout.ts";
import { literal } from "../../src/postgres/query.ts";
import { orderSql } from "../store/001_order.ts";
import { attachSql } from "./001_attach.ts";
import { columnOf, indexed, keyDeclarations, keyNames, tableName } from "./001_columns.ts";
import { historySql } from "./001_history.ts";
import { adoptedReadsSql } from "./001_reads.ts";
import { triggersSql } from "./001_triggers.ts";

/** Everything that an adoption needs, short of touching the table: `attach()` does that. */
export function adoptionSql(schema: string, table: FittedTable): string {
  const name = tableName(table);
  return `
${orderSql(schema)}

create table ${schema}.adoption (
  single boolean primary key default true check (single),
  adopted regclass not null,
  table_schema name not null,
  table_name name not null,
  layout text not null,
  made_schema boolean not null,
  -- How often the triggers were attached. Each time, the rows that are there need numbering.
  round integer not null default 0,
  -- Those rows end at this position, and the triggers go on from it.
  base bigint not null default 0,
  -- Null until they are sorted.
  total bigint,
  numbered bigint not null default 0,
  complete boolean not null default true
);
insert into ${schema}.adoption (adopted, table_schema, table_name, layout, made_schema)
select ${literal(name)}, ${literal(table.schema)}, ${literal(table.name)},
  ${literal(layoutText(table.layout))}, xmin = pg_current_xact_id()::xid
from pg_namespace where oid = $name$${schema}$name$::regnamespace;

-- One row for each row of the table, which it finds by its key. Payloads stay where they are.
create table ${schema}.numbered (
  position bigint primary key,
  version bigint not null,
  recorded_at timestamptz not null,
  -- The transaction that inserted the row, and whether this row asks for settle() at its commit.
  xact xid8,
  size integer not null,
  settles boolean not null default false,
  -- The position outlives the row, because cursors rest on it and count it.
  deleted boolean not null default false,
  ${keyDeclarations(table)},
  id text collate "C" not null,
  stream text collate "C" not null,
  type text collate "C" not null
);
create index numbered_stream on ${schema}.numbered (${indexed("stream")}, version);

-- Updates and deletes of rows that had no position yet.
create table ${schema}.changes (
  number bigint generated always as identity primary key,
  deleted boolean not null,
  truncated boolean not null default false,
  ${keyDeclarations(table)},
  ${keyDeclarations(table, "new")}
);

${placeSql(schema, table)}
${triggersSql(schema, table)}
${attachSql(schema)}
${adoptedReadsSql(schema, table)}
${historySql(schema, table)}`;
}

// Only views and functions with a parsed body name the table or its columns. They follow a rename,
// and keep a column from being dropped, where a body in text would fail the writer's next insert.
function placeSql(schema: string, table: FittedTable): string {
  const { id, stream, version, type, data, metadata, recordedAt, order } = table.columns;
  const key = table.key.map(columnOf).join(", ");
  const text = (column?: TableColumn): string => `${column ? columnOf(column) : null}::text`;
  const shift = 1 - (table.layout.firstVersion ?? 1);
  const time = recordedAt === undefined
    ? "null::timestamptz"
    : columnOf(recordedAt) + (recordedAt.type === "timestamp" ? " at time zone 'UTC'" : "");
  return `
-- Nothing in it can fail, whatever the row holds.
create function ${schema}.place(t ${tableName(table)}) returns table (
  ${keyNames(table).map((name, index) => `${name} ${table.key[index].declared}`).join(", ")},
  stream text, version bigint, type text, size integer, id text, recorded_at timestamptz,
  ord ${order?.type ?? "integer"}
) language sql stable begin atomic
  select ${key}, coalesce(${text(stream)}, ''),
    least(coalesce(${columnOf(version!)}::bigint, ${-shift}), 9007199254740990) + ${shift},
    coalesce(${text(type)}, ''),
    least(${sizeOf(data)} + ${sizeOf(metadata)}, 2147483647)::integer,
    coalesce(${text(id)}, ${table.key.map(text).join(" || '/' || ")}),
    case when isfinite(${time}) then ${time} else statement_timestamp() end,
    ${order ? columnOf(order) : 0}::${order?.type ?? "integer"};
end;

create view ${schema}.places as
select p.* from only ${tableName(table)} t, ${schema}.place(t) p;

-- Its dependencies tell which columns the key has, whatever they are called by now.
create view ${schema}.keys as select ${key} from only ${tableName(table)} t;`;
}

// Writing jsonb out as text only to measure it is slow, but its compressed size says too little.
function sizeOf(column?: TableColumn): string {
  if (column === undefined) return "0";
  const value = columnOf(column);
  const bytes = `octet_length(${value}${column.type === "bytea" ? "" : "::text"})`;
  const size = column.type === "jsonb"
    ? `case when pg_column_compression(${value}) is null then pg_column_size(${value})
      else ${bytes} end`
    : bytes;
  return `coalesce(${size}, 0)::bigint`;
}
