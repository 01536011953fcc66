import { assertEquals } from "@std/assert";
import { ok } from "neverthrow";
import { projectionStore, rebuildProjection, runProjection } from "@tidemark/postgres";
import { databaseError } from "../../src/postgres/database_error.ts";
import { guardedConnection } from "../../src/postgres/guarded_connection.ts";
import { record, setup } from "../projection/setup.ts";
import { gate, testDatabase, until, unwrap, unwrapErr } from "../support/mod.ts";
import { recorder, system } from "./setup.ts";

Deno.test("a lock connection that was lost while idle is trouble that passes", async () => {
  await using db = await testDatabase();
  const connection = guardedConnection(db.sql, { timeoutMs: 20_000 });
  const [{ pid }] = await connection.sql`select pg_backend_pid() as pid`;
  await db.sql`select pg_terminate_backend(${pid}::int)`;
  await until(() => connection.lost.aborted);
  await connection.close();

  const { cause } = unwrapErr(await connection.transaction(() => Promise.resolve(ok())));
  assertEquals(databaseError("go on", cause).transient, true);
});

Deno.test("a rebuild that loses its idle connection says to run it again, and resumes", async () => {
  await using db = await testDatabase();
  await using t = system({ source: db.url, destination: db.url });
  await t.migrate();
  await t.add([1, 2]);
  unwrap(await t.catchUp());

  const named = db.connect({ connection: { application_name: "rebuild" } });
  const cutting = recorder({
    apply: (event, { tx }) =>
      db.sql`select pg_terminate_backend(pid, 60000) from pg_stat_activity
        where datname = current_database() and application_name = 'rebuild' and state = 'idle'`
        .then(() => record(tx, event)),
  });
  const run = { ...t.run, destination: projectionStore(named) };
  unwrapErr(await rebuildProjection(cutting, run), "LeadershipLost");
  assertEquals(unwrap(await rebuildProjection(recorder(), run)).swapped, true);
  assertEquals(await t.effects(), [1, 2]);
});

Deno.test("a rebuild whose leader is lost while it waits to swap says so, and resumes", async () => {
  await using t = await setup();
  await t.add([1, 2]);
  unwrap(await runProjection(recorder(), t.run));
  using reading = gate();
  const reader = t.sql.begin("isolation level repeatable read", async (tx) => {
    await tx`select 1`;
    await reading.wait();
  });
  await reading.reached;
  const cut = () =>
    t.sql`select pg_terminate_backend(pid, 10000) from tidemark.leadership where led`
      .then(reading.open);
  const observer = { notify: ({ kind }) => kind === "Retrying" && cut() };
  unwrapErr(await rebuildProjection(recorder(), { ...t.run, observer }), "LeadershipLost");
  await reader;
  assertEquals(unwrap(await rebuildProjection(recorder(), t.run)).swapped, true);
  assertEquals(await t.effects(), [1, 2]);
});
