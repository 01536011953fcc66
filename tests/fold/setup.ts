import type postgres from "postgres";
import type * as v from "valibot";
import type { Applier } from "../../src/projection/applier.ts";
import { foldApplier } from "../../src/projection/fold/fold_applier.ts";
import { lender } from "../../src/projection/lender.ts";
import { unwrap } from "../support/mod.ts";
import { eventsOf, obedient, type Order } from "./orders.ts";

/** Applies one page in a transaction, which commits only if the page went well. */
export async function applyPage(
  sql: postgres.Sql,
  applier: Applier,
  orders: Order[],
  first?: (tx: postgres.TransactionSql) => unknown,
) {
  const deliveries = eventsOf(orders).map((event) => ({ event, replaying: false }));
  let result!: Awaited<ReturnType<Applier>>;
  await sql.begin(async (tx) => {
    await first?.(tx);
    result = await applier(lender(tx, sql.options).lend, deliveries as never, () => false);
    if (result.isErr()) throw result;
  }).catch((cause) => cause === result || Promise.reject(cause));
  return result;
}

/** Applies orders in pages of `size`, skipping as the runner would. Gives the failures by place. */
export async function applySkipping(
  sql: postgres.Sql,
  applier: Applier,
  orders: Order[],
  size = orders.length,
) {
  const failures = new Map<number, string>();
  async function attempt(from: number, to: number): Promise<void> {
    const result = await applyPage(sql, applier, orders.slice(from, to));
    if (result.isOk()) return;
    if (result.error.kind !== "Failed") throw new Error(result.error.message);
    if (to - from === 1) return void failures.set(from, (result.error.cause as Error).message);
    const split = from + (result.error.index === 0 ? 1 : result.error.index ?? (to - from) >> 1);
    await attempt(from, split);
    await attempt(split, to);
  }
  for (let from = 0; from < orders.length; from += size) {
    await attempt(from, Math.min(from + size, orders.length));
  }
  return failures;
}

/** Makes table `t` afresh with `ddl`, and gives the applier of an obedient fold over it. */
export async function tableFor(
  sql: postgres.Sql,
  ddl: string,
  fields: v.ObjectEntries,
  more?: object,
) {
  await sql.unsafe(`drop schema public cascade; create schema public; ${ddl}`);
  return unwrap(await foldApplier(sql, obedient(fields, more)));
}

/** Every row of a table, as the server prints it. */
export async function dump(sql: postgres.Sql, table = "t") {
  const rows = await sql.unsafe(`select t::text from ${table} t order by 1`).values();
  return rows.map(([row]) => row as string);
}
