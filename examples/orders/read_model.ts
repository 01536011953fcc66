import type { Sql } from "postgres";
import * as v from "valibot";
import { foldProjector } from "@tidemark/postgres";
import { events } from "./order.ts";

const RowV1 = v.object({ cents: v.number(), paid: v.boolean() });
const RowV2 = v.object({ cents: v.number(), status: v.picklist(["placed", "paid"]) });
export type OrderView = v.InferOutput<typeof RowV2>;

const shared = {
  name: "orders",
  selection: { id: "orders", streams: { prefix: "order-" } },
  events,
  table: "orders",
  keyColumn: "stream",
};

export const ordersV1 = foldProjector({
  ...shared,
  state: RowV1,
  key: ({ stream }) => stream,
  evolve: (_row, { type, data }) => ({ cents: data.cents, paid: type === "order-paid" }),
});

/** Version 2 has a `status` in place of the flag `paid`. */
export const ordersV2 = foldProjector({
  ...shared,
  revision: 2,
  state: RowV2,
  key: ({ stream }) => stream,
  evolve: (_row, { type, data }) => ({
    cents: data.cents,
    status: type === "order-paid" ? "paid" : "placed",
  }),
});

export const alterToV2 = `alter table orders
  drop column if exists paid, add column if not exists status text not null`;

/** Makes the table of version 1. Version 2 comes from rebuilding it. */
export async function createTable(sql: Sql): Promise<void> {
  await sql`create table if not exists orders (
    stream text primary key, cents bigint not null, paid boolean not null)`;
}

/** The swap can come between any two reads, so this names no column that changes. */
export async function findOrder(sql: Sql, stream: string): Promise<OrderView | undefined> {
  const [found] = await sql`select to_jsonb(orders) as row from orders where stream = ${stream}`;
  if (found === undefined) return undefined;
  const row = v.parse(v.union([RowV2, RowV1]), found.row);
  return "status" in row ? row : { cents: row.cents, status: row.paid ? "paid" : "placed" };
}
