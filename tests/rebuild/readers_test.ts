import { assert, assertEquals } from "@std/assert";
import { until, unwrap } from "../support/mod.ts";
import { listener, open, pauseAt, setup, totals } from "./setup.ts";

async function snapshot(db) {
  const reader = await open(db.sql, "isolation level repeatable read");
  const [{ pid }] = await reader.tx`select pg_backend_pid() as pid`;
  return { ...reader, named: new RegExp(`backend ${pid} `) };
}

Deno.test("a snapshot from before or during the rebuild sees the whole old model", async () => {
  await using db = await setup();
  const early = await snapshot(db);
  using pause = pauseAt(10);
  const observer = listener();
  const options = { observer, maxEventsPerTransaction: 5 };
  const running = db.rebuild(totals({ factor: 2, before: pause.before }), options);
  await pause.reached;
  const late = await snapshot(db);
  pause.open();
  await until(() => observer.delays(/snapshot/));
  // The live projector is not held up meanwhile.
  await db.append(1);
  unwrap(await db.run(totals()));
  assertEquals(await db.sum(early.tx), 20);
  await early.commit();
  await until(() => observer.delays(late.named));
  assertEquals(await db.sum(late.tx), 20);
  await late.commit();
  unwrap(await running);
  assertEquals(await db.sum(), 42);
});

Deno.test("a snapshot in which the new model lags the old by one event holds the swap", async () => {
  await using db = await setup();
  const first = await snapshot(db);
  const observer = listener();
  const running = db.rebuild(totals({ factor: 2 }), { observer });
  await until(() => observer.delays(first.named));
  await db.append(1);
  unwrap(await db.run(totals()));
  const second = await snapshot(db);
  await first.commit();
  await Promise.race([running, until(() => observer.delays(second.named))]);
  assertEquals(await db.sum(second.tx), 21);
  await second.commit();
  unwrap(await running);
});

Deno.test("the swap gives way to a reader that takes the tables in the other order", async () => {
  await using db = await setup({ more: "create table extra ()" });
  const reader = await open(db.sql);
  await reader.tx.unsafe("lock table extra in access share mode");
  const observer = listener();
  const running = db.rebuild(totals({ factor: 2, tables: ["totals", "extra"] }), { observer });
  await until(() => observer.delays(/in use/));
  await until(() =>
    db.sql`select from pg_locks where relation = 'extra'::regclass and not granted
      and database = (select oid from pg_database where datname = current_database())`
  );
  assertEquals(await db.sum(reader.tx), 20);
  await reader.commit();
  assert(unwrap(await running).swapped);
  // It gave way before the server had to pick a victim, which could have been the reader.
  assertEquals(observer.delays(/deadlock/), []);
});

Deno.test("a rebuild that waits for a reader can be cancelled, and resumed", async () => {
  await using db = await setup();
  const reader = await snapshot(db);
  const [observer, stop] = [listener(), new AbortController()];
  const running = db.rebuild(totals({ factor: 2 }), { observer, signal: stop.signal });
  await until(() => observer.delays(reader.named));
  stop.abort();
  assertEquals(unwrap(await running).swapped, false);
  await reader.commit();
  assertEquals(unwrap(await db.rebuild(totals({ factor: 2 }))).processed, 0);
});
