// Projects from an events table that another service writes with plain SQL, moves one of that
// service's subscriptions to the bus, and removes the adoption again.
// Usage: deno task example examples/adopt.ts

import { deepStrictEqual } from "node:assert";
import process from "node:process";
import type { Result } from "neverthrow";
import postgres from "postgres";
import * as v from "valibot";
import {
  adoptTable,
  eventBus,
  foldProjector,
  projectionStore,
  runProjection,
  terraskyeLayout,
} from "@tidemark/postgres";

const sql = postgres(process.env.DATABASE_URL!);

const balances = foldProjector({
  name: "balances-v1",
  selection: { id: "deposits-v1" },
  events: { deposited: v.object({ cents: v.number() }) },
  table: "balances",
  keyColumn: "account",
  state: v.object({ cents: v.number() }),
  key: ({ stream }) => stream,
  evolve: (state, { data }) => ({ cents: (state?.cents ?? 0) + data.cents }),
});

try {
  await sql`create table events (
    id bigserial primary key, event_id uuid, stream_id varchar, stream_position bigint,
    event_type varchar, payload bytea, metadata bytea, occurred_at timestamptz)`;
  await sql`create table balances (account text primary key, cents int not null)`;
  await deposit("ann", 1, 100);
  await deposit("bob", 1, 20);

  const table = adoptTable(sql, { layout: terraskyeLayout });
  const destination = projectionStore(sql);
  must(await destination.migrate());
  must(
    await table.migrate({
      onProgress: ({ numbered, total }) => console.log(`Numbered ${numbered} of ${total} rows`),
    }),
  );

  await deposit("ann", 2, 3);
  must(await runProjection(balances, { source: table.source("accounts"), destination }));
  const rows = [...await sql`select * from balances order by account`];
  console.table(rows);
  deepStrictEqual(rows, [{ account: "ann", cents: 103 }, { account: "bob", cents: 20 }]);

  // The old subscription had handled the rows up to id 2.
  const startFrom = must(await table.startFrom(2));
  const bus = eventBus(table);
  const first = Promise.withResolvers<unknown>();
  must(await bus.subscribe("receipts", ({ data }) => first.resolve(data), { startFrom }));
  deepStrictEqual(await first.promise.finally(bus.close), { cents: 3 });
  console.log("The subscription went on from where the old one stopped.");

  must(await table.remove());
  await deposit("bob", 2, 1);
} finally {
  await sql.end();
}

// The other service, which knows nothing of Tidemark.
async function deposit(account: string, version: number, cents: number): Promise<void> {
  await sql`
    insert into events (event_id, stream_id, stream_position, event_type, payload, occurred_at)
    values (gen_random_uuid(), ${account}, ${version}, 'deposited',
      convert_to(${JSON.stringify({ cents })}, 'UTF8'), now())`;
}

function must<Value>(result: Result<Value, { message: string }>): Value {
  if (result.isErr()) throw new Error(result.error.message);
  return result.value;
}
