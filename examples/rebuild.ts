// Version 2 of a model gains a column, and replaces version 1 while events arrive and a reader reads.
// Run it with: deno task example examples/rebuild.ts

import assert from "node:assert/strict";
import process from "node:process";
import postgres from "postgres";
import * as v from "valibot";
import {
  eventStore,
  projectionStore,
  projector,
  rebuildProjection,
  runProjection,
} from "@tidemark/postgres";
import { must } from "./must.ts";

const events = { "item-sold": v.object({ sku: v.string(), quantity: v.number() }) };

const sql = postgres(process.env.DATABASE_URL!);
const store = eventStore(sql, { events });
const destination = projectionStore(sql);
must(await store.migrate());
must(await destination.migrate());
await sql`create table sales (sku text primary key, quantity integer not null)`;

const shared = { name: "sales", selection: { id: "all-sales" }, events, tables: ["sales"] };
const version1 = projector({
  ...shared,
  apply: ({ data }, { tx }) =>
    tx`insert into sales values (${data.sku}, ${data.quantity})
       on conflict (sku) do update set quantity = sales.quantity + excluded.quantity`,
});
const version2 = projector({
  ...shared,
  revision: 2,
  apply: ({ data }, { tx }) =>
    tx`insert into sales values (${data.sku}, ${data.quantity}, 1)
       on conflict (sku) do update
       set quantity = sales.quantity + excluded.quantity, orders = sales.orders + 1`,
});

let orders = 0;
async function sell(): Promise<number> {
  const sku = `sku-${orders++ % 5}`;
  const sold = { type: "item-sold", data: { sku, quantity: 2 } } as const;
  return must(await store.append({ stream: sku, expect: "any", events: [sold] })).position;
}

const options = { source: store.source("primary"), destination };
const oldRunner = runProjection(version1, { ...options, mode: "continuous" });
while (orders < 200) await sell();
must(await destination.waitFor(version1, await sell()));

let rebuilding = true;
async function keepBusy(): Promise<void> {
  for (let seen = 2 * orders; rebuilding; await sell()) {
    const [{ quantity }] = await sql`select sum(quantity)::int as quantity from sales`;
    assert(quantity >= seen, "a reader saw a partial model");
    seen = quantity;
  }
}
const busy = keepBusy();
const alter = "alter table sales add column orders integer not null";
const rebuilt = must(await rebuildProjection(version2, { ...options, alter }));
rebuilding = false;
await busy;
assert(rebuilt.swapped);

await sell();
assert((await oldRunner).isErr(), "the swap ends the old code's run");
must(await runProjection(version2, options));
const [total] =
  await sql`select sum(orders)::int as orders, sum(quantity)::int as quantity from sales`;
assert.deepEqual({ ...total }, { orders, quantity: 2 * orders });
console.log(`Rebuilt under load: all ${orders} orders are in version 2, each once.`);
await sql.end();
