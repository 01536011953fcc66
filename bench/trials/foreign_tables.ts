import { eventcoreLayout, type Layout, terraskyeLayout } from "../../mod.ts";
import type { Bench } from "../scenario.ts";
import { emptyTotals, type Log, logRows, settle, USUAL_LOG } from "../workload.ts";

/** An events table that another system writes. */
export interface ForeignTable {
  readonly layout: Layout;
  readonly columns: string;
  readonly key: string;
  /** The order of its history. */
  readonly order: string;
  /** An insert of the rows of a subquery with the columns id, stream, version, type and data. */
  insert(rows: string): string;
}

export const foreignTables: Readonly<Record<string, ForeignTable>> = {
  eventcore: {
    layout: eventcoreLayout,
    columns: `event_id uuid primary key, stream_id text not null, stream_version bigint not null,
      event_type text not null, event_data jsonb not null, metadata jsonb not null default '{}',
      created_at timestamptz not null default now(), unique (stream_id, stream_version)`,
    key: "event_id",
    order: "stream_id, stream_version, event_id",
    insert: (rows) =>
      `insert into eventcore_events (event_id, stream_id, stream_version, event_type, event_data)
      select id, stream, version, type, data::jsonb from ${rows}`,
  },
  terraskye: {
    layout: terraskyeLayout,
    columns: `id bigserial primary key, event_id uuid not null, stream_id varchar not null,
      stream_position bigint not null, event_type varchar not null, payload bytea not null,
      metadata bytea, occurred_at timestamptz not null default now(),
      unique (stream_id, stream_position)`,
    key: "id",
    order: "id",
    insert: (rows) =>
      `insert into events (event_id, stream_id, stream_position, event_type, payload)
      select id, stream, version, type, convert_to(data, 'UTF8') from ${rows}`,
  },
};

/** Creates such a table with this many events, scaled, and an empty read model. */
export async function loadForeign(bench: Bench, table: ForeignTable, events: number): Promise<Log> {
  const log = { ...USUAL_LOG, events: bench.scaled(events) };
  await bench.admin.unsafe(
    `create table ${table.layout.table} (${table.columns}); ${table.insert(logRows(log))}`,
  );
  await emptyTotals(bench.admin);
  await settle(bench.admin);
  return log;
}
