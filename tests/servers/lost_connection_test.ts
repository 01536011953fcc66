import { assertEquals } from "@std/assert";
import { ok } from "neverthrow";
import { databaseError } from "../../src/postgres/database_error.ts";
import { guardedConnection } from "../../src/postgres/guarded_connection.ts";
import { testDatabase, until, unwrapErr } from "../support/mod.ts";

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
