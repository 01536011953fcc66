import { appendSql } from "./001_append.ts";
import { appendJsonSql } from "./001_append_json.ts";
import { announcedSetting, orderSql } from "./001_order.ts";
import { readsSql } from "./001_reads.ts";

/** The store's tables, and everything that works on them. */
export function storeSql(schema: string): string {
  return `
${orderSql(schema)}

create table ${schema}.events (
  position bigint primary key,
  version bigint not null,
  recorded_at timestamptz not null,
  id uuid not null constraint events_id_key unique,
  -- The bytes of data and metadata, so that a page is bounded without reading them.
  size integer not null,
  stream text collate "C" not null,
  type text collate "C" not null,
  -- Not jsonb, which refuses U+0000 and half a surrogate pair.
  data json not null,
  metadata json,
  unique (stream, version)
);

do $do$ begin
  alter table ${schema}.events alter data set compression lz4;
exception when feature_not_supported then null;
end $do$;

-- One row to lock for each stream that was ever appended to or checked.
create table ${schema}.stream_heads (
  stream text collate "C" primary key,
  locked_by xid8 not null
) with (fillfactor = 70);

-- The result of each command that ran with an idempotency key.
create table ${schema}.commands (
  key text collate "C" primary key,
  decided_at timestamptz not null default now(),
  result json
);

create function ${schema}.refuse_change() returns trigger language plpgsql as $fn$
begin
  -- Here and not in a WHEN clause, which would be compiled anew for each statement.
  if tg_op = 'INSERT' and current_setting(${announcedSetting(schema)}, true) <> '' then
    return null;
  end if;
  raise exception 'Cannot % %.%: events are only ever added, and only by append().',
    lower(tg_op), tg_table_schema, tg_table_name using errcode = 'restrict_violation';
end $fn$;

create trigger append_only before insert or update or delete or truncate on ${schema}.events
  execute function ${schema}.refuse_change();

${readsSql(schema)}
${appendSql(schema)}
${appendJsonSql(schema)}`;
}
