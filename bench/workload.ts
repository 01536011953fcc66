// The work that every contender does: events that add a quantity to a row of `totals`.
import { randomBytes } from "node:crypto";
import { deepStrictEqual } from "node:assert";
import type postgres from "postgres";
import * as v from "valibot";

export const ITEM_ADDED = "item-added";

export const itemSchema = v.object({
  sku: v.string(),
  quantity: v.number(),
  /** The event's number in its log, from 1. */
  line: v.number(),
  note: v.string(),
});

export type Item = v.InferOutput<typeof itemSchema>;

/** The shape of a log. Its events go round the streams, and round the keys. */
export interface Log {
  readonly events: number;
  readonly streams: number;
  readonly keys: number;
  /** The size of a payload as JSON, roughly. */
  readonly bytes: number;
  /** Only one event in this many is an `item-added`. */
  readonly selectedEvery: number;
}

export const USUAL_LOG: Log = {
  events: 0,
  streams: 1000,
  keys: 1000,
  bytes: 200,
  selectedEvery: 1,
};

const BYTES_BESIDE_NOTE = 54;

/** Random text that brings a payload to its size, so that compression flatters nobody. */
function noteFor({ bytes }: Log): string {
  return randomBytes(bytes).toString("base64url").slice(0, bytes - BYTES_BESIDE_NOTE);
}

/** Gives a maker of the same payloads as {@link logRows}. */
export function itemMaker(log: Log): (line: number) => Item {
  const note = noteFor(log);
  return (line) => ({ sku: `sku-${line % log.keys}`, quantity: 1 + line % 7, line, note });
}

/** A subquery of a whole log, with the columns line, id, stream, version, type and data (text). */
export function logRows(log: Log): string {
  return `(
    select line, lpad(to_hex(line), 32, '0')::uuid as id,
      'sku-' || (line - 1) % ${log.streams} as stream, (line - 1) / ${log.streams} + 1 as version,
      case when line % ${log.selectedEvery} = 0 then '${ITEM_ADDED}' else 'item-viewed' end as type,
      format('{"sku":"sku-%s","quantity":%s,"line":%s,"note":"%s"}',
        line % ${log.keys}, 1 + line % 7, line, '${noteFor(log)}') as data
    from (select generate_series(1, ${log.events}) as line) lines
  ) log`;
}

/** Leaves the server nothing to do in the background after a load. */
export async function settle(admin: postgres.Sql): Promise<void> {
  await admin`vacuum (freeze, analyze)`;
  await admin`checkpoint`;
}

/** Adds an item to `totals`. */
export function upsert(
  tx: postgres.ISql,
  sku: string,
  quantity: number,
): postgres.PendingQuery<postgres.Row[]> {
  return tx`insert into totals values (${sku}, ${quantity})
    on conflict (sku) do update set quantity = totals.quantity + excluded.quantity`;
}

/** Creates the read model, or empties it. */
export async function emptyTotals(admin: postgres.Sql): Promise<void> {
  await admin`create table if not exists totals (sku text primary key, quantity integer not null)`;
  await admin`truncate totals`;
}

/** Throws unless each row of `totals` is the sum of the log's selected, unskipped events. */
export async function checkTotals(admin: postgres.Sql, log: Log, skipEvery = 0): Promise<void> {
  const [{ wrong }] = await admin`
    select count(*)::int as wrong from totals full join (
      select 'sku-' || line % ${log.keys} as sku, sum(1 + line % 7) as quantity
      from (select generate_series(1, ${log.events}::int) as line) lines
      where line % ${log.selectedEvery} = 0 and line % nullif(${skipEvery}, 0) is distinct from 0
      group by 1
    ) expected using (sku)
    where totals.quantity is distinct from expected.quantity`;
  expectSame("rows of totals that are wrong", wrong, 0);
}

/** Throws unless a result is the expected one. */
export function expectSame(what: string, actual: unknown, expected: unknown): void {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value));
  deepStrictEqual(actual, expected, `Wrong result. ${what}: ${got}, not ${wanted}.`);
}
