import { existsSync } from "node:fs";
import { assert, assertEquals, assertRejects, assertStringIncludes } from "@std/assert";
import postgres from "postgres";
import { hasLocalServers, spawnScript, startServer } from "../../tools/faults/mod.ts";
import { testDatabase, until } from "./mod.ts";

const ignore = !hasLocalServers;

async function column(url: string, query = "select n from t order by n") {
  const sql = postgres(url, { max: 1 });
  try {
    return (await sql.unsafe(query).values()).map(([value]) => value);
  } finally {
    await sql.end({ timeout: 0 });
  }
}

Deno.test("a server recovers from a crash, a backup and a dump", { ignore }, async () => {
  await using server = await startServer({ settings: { work_mem: "5MB" } });
  await using db = await testDatabase({ server });
  assertEquals(await column(db.url, "show work_mem"), ["5MB"]);
  assertEquals(await column(db.url, "show fsync"), ["on"]);
  await column(db.url, "create table t as select 1 as n");
  const backup = await server.backup();
  await column(db.url, "insert into t values (2)");

  await server.crash();
  await assertRejects(() => column(db.url));
  await server.start();
  assertStringIncludes(await server.log(), "automatic recovery");
  await server.restart();
  assertEquals(await column(db.url), [1, 2]);

  await using other = await startServer();
  assertEquals(await column(await server.dumpInto(other, db.name)), [1, 2]);
  await server.restore(backup);
  assertEquals(await column(db.url), [1]);
});

Deno.test("a promoted synchronous standby has every commit", { ignore }, async () => {
  await using primary = await startServer();
  await using standby = await primary.standby({ synchronous: true });
  await using _follower = await primary.standby();
  const states = "select sync_state from pg_stat_replication order by 1";
  assertEquals(await column(primary.url, states), ["async", "sync"]);
  await column(primary.url, "create table t as select 1 as n");
  await primary.crash();
  await standby.promote();
  await column(standby.url, "insert into t values (2)");
  assertEquals(await column(standby.url), [1, 2]);
});

for (const signal of ["SIGINT", "SIGKILL"] as const) {
  Deno.test(`the throwaway server is removed after ${signal}`, { ignore }, async () => {
    const script = new URL("./fixtures/hold_server.ts", import.meta.url);
    await using task = await spawnScript(new URL("../../tools/with_postgres.ts", import.meta.url), {
      args: ["run", "-A", script.href],
      env: { DATABASE_URL: "not a URL", PGDATA: "/nowhere", PGTARGETSESSIONATTRS: "nonsense" },
    });
    const data = await task.line();
    assert(existsSync(data));
    task.signal(signal);
    await until(() => !existsSync(data));
  });
}
