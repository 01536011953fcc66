import type postgres from "postgres";
import type { Columns, Reply } from "../core/append_columns.ts";
import type { CheckedAppend } from "../core/check_writes.ts";
import { identifier, query, type Queryable } from "../postgres/query.ts";
import { textArray } from "./sql_values.ts";

/** How one call of the SQL function runs. */
export interface CallOptions {
  /** Whether the statement is the whole transaction. */
  readonly whole: boolean;
  /** Whether to `NOTIFY` inside the transaction. */
  readonly wake: boolean;
  /** How long to wait for each stream. */
  readonly lockMs: number;
}

/** The one row that the function gives. */
export type ReplyRow = Record<keyof Reply, string | null>;

/** Builds the statement for some appends. */
export type AppendCall = (
  via: Queryable,
  appends: readonly CheckedAppend[],
  columns: Columns,
  options: CallOptions,
) => postgres.PendingQuery<ReplyRow[]>;

// JSON text never holds a raw control character, so payloads travel with no escaping.
const SEPARATOR = 30;

/** Makes the {@link AppendCall} for a schema. */
export function appendCall(schema: string): AppendCall {
  const separator = String.fromCharCode(SEPARATOR);
  const text = `select * from ${identifier(String(schema))}.append_columns(
    $1::text[], $2::bigint[], $3::int[], $4::int[], $5::int[], $6::uuid[], $7::text[],
    string_to_array($8, chr(${SEPARATOR}))::json[],
    string_to_array($9, chr(${SEPARATOR}), '')::json[],
    $10::boolean, $11::boolean, $12::boolean, $13::boolean, $14::int)`;
  const oneText = `select * from ${identifier(String(schema))}.append_one(
    $1, $2::bigint, $3::uuid, $4, $5::json, $6::json, $7::boolean, $8::boolean, $9::int)`;
  return (via, appends, columns, { whole, wake, lockMs }) => {
    const oldIds = appends.some((append) => append.oldIds);
    const { streams, expects, ids, types, payloads, metadatas } = columns;
    if (ids.length === 1 && streams.length === 1 && !oldIds) {
      const event = [ids[0], types[0], payloads[0], metadatas[0] || null];
      return query<ReplyRow>(via, oneText, [streams[0], expects[0], ...event, whole, wake, lockMs]);
    }
    return query<ReplyRow>(via, text, [
      textArray(streams),
      `{${expects}}`,
      `{${columns.earlier}}`,
      `{${columns.writes}}`,
      `{${columns.steps}}`,
      `{${ids}}`,
      textArray(types),
      payloads.join(separator),
      metadatas.join(separator),
      appends.length > 1,
      oldIds,
      whole,
      wake,
      lockMs,
    ]);
  };
}

/** Reads the function's row. */
export function replyIn({ outcome, versions, drawn, refused }: ReplyRow): Reply {
  const numbers = (array: string | null): number[] =>
    array?.slice(1, -1).split(",").map(Number) ?? [];
  return {
    outcome: outcome as string,
    versions: numbers(versions),
    drawn: numbers(drawn),
    refused: numbers(refused),
  };
}

/** The time that the server may need for these appends, beyond what any statement gets. */
export function allowanceMs(appends: readonly CheckedAppend[]): number {
  return Math.floor(appends.reduce((ms, { bytes, ids }) => ms + bytes / 1000 + ids.length / 4, 0));
}
