import { assert, assertEquals, assertRejects } from "@std/assert";
import {
  hasNode,
  hasPgBouncer,
  spawnScript,
  startPgBouncer,
  startProxy,
} from "../../tools/faults/mod.ts";
import { testDatabase, until } from "./mod.ts";

Deno.test("the proxy lets a commit happen and drops its reply", async () => {
  await using db = await testDatabase();
  await using proxy = await startProxy(db);
  const sql = db.connect({ max: 1 }, proxy);
  await sql`create table t (n int)`;
  const insert = (n: number) =>
    sql.begin("isolation level read committed", (tx) => tx`insert into t values (${n})`);
  await insert(1);

  const dropped = proxy.dropReply();
  await assertRejects(() => insert(2));
  await dropped;
  assertEquals((await db.sql`select from t`).length, 2);
});

Deno.test("the proxy finds text in a statement that was prepared earlier", async () => {
  await using db = await testDatabase();
  await using proxy = await startProxy(db);
  const sql = db.connect({ max: 1 }, proxy);
  await sql`create table t (word text)`;
  const insert = (word: string) => sql`insert into t values (${word})`;
  await insert("x".repeat(1_000_000));
  for (const match of ["into t", "needle"]) {
    const dropped = proxy.dropReply(match);
    await assertRejects(() => insert("needle"));
    await dropped;
  }
  assertEquals((await db.sql`select from t`).length, 3);
});

Deno.test("the proxy counts round trips, delayed or not", async () => {
  await using db = await testDatabase();
  await using proxy = await startProxy(db, { latencyMs: 2 });
  const sql = db.connect({ max: 1 }, proxy);
  await sql`select 1`;
  proxy.roundTrips = 0;
  for (let i = 0; i < 3; i++) await sql`select 1`;
  assertEquals(proxy.roundTrips, 3);
});

Deno.test("a frozen connection holds its queries and its close until thawed", async () => {
  await using db = await testDatabase();
  await using proxy = await startProxy(db);
  const frozen = db.connect({ max: 1 }, proxy);
  const [{ pid }] = await frozen`select pg_backend_pid() as pid`;
  proxy.freeze("existing");
  const pending = frozen`create table t ()`.catch(() => {});
  const other = db.connect({ max: 1 }, proxy);
  const created = () => other`select from pg_tables where tablename = 't'`;
  const backend = () => other`select from pg_stat_activity where pid = ${pid}`;
  assertEquals((await created()).length, 0);
  await frozen.end({ timeout: 0 });
  await pending;
  assertEquals((await backend()).length, 1);
  proxy.thaw();
  await until(async () => (await backend()).length === 0);
});

Deno.test("the proxy cuts, refuses, and moves to another target", async () => {
  await using db = await testDatabase();
  await using first = await startProxy(db);
  await using second = await startProxy(db);
  await using proxy = await startProxy(first);
  const query = () => db.connect({ max: 1 }, proxy)`select 1`;
  await query();
  proxy.refuse();
  proxy.cut();
  await until(() => first.connections === 0);
  await assertRejects(query, Error, "ECONNREFUSED");
  proxy.retarget(second);
  await proxy.accept();
  await query();
  assertEquals([first.connections, second.connections], [0, 1]);
});

Deno.test("PgBouncer shares a backend among clients", { ignore: !hasPgBouncer }, async () => {
  await using db = await testDatabase();
  await using pooler = await startPgBouncer(db, { default_pool_size: 1 });
  const pids = new Set();
  for (let i = 0; i < 3; i++) {
    const sql = db.connect({ prepare: pooler.preparedStatements }, pooler);
    pids.add((await sql`select pg_backend_pid() as pid, ${i}::int`)[0].pid);
  }
  assertEquals(pids.size, 1);
});

for (const runtime of ["deno", "node"] as const) {
  const ignore = runtime === "node" && !hasNode;
  Deno.test(`a script in ${runtime} can be read, frozen and killed`, { ignore }, async () => {
    await using script = await spawnScript(new URL("./fixtures/echo.ts", import.meta.url), {
      runtime,
      args: ["world"],
      env: { GREETING: "hello" },
      heapMb: 128,
    });
    assertEquals(await script.line(), `hello world from ${runtime}`);
    script.signal("SIGSTOP");
    script.send("ping");
    script.signal("SIGCONT");
    assert(await script.line(/ping$/));
    script.signal("SIGKILL");
    assertEquals((await script.exited).signal, "SIGKILL");
    await assertRejects(() => script.line("never"), Error, "ended");
  });
}
