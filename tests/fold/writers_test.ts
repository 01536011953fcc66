import { assertEquals } from "@std/assert";
import * as v from "valibot";
import { gate, type TestDatabase, testDatabase, until, unwrap, unwrapErr } from "../support/mod.ts";
import { add } from "./orders.ts";
import { applyPage, dump, tableFor } from "./setup.ts";

const fields = { n: v.number() };
const TABLE = "create table t (id int primary key, n int check (n >= 0));";
const ONE_ROW = `${TABLE} insert into t values (1, 1)`;

const someoneWaits = (db: TestDatabase) =>
  until(async () => {
    const waiting = await db.sql`select from pg_stat_activity
      where datname = current_database() and wait_event_type = 'Lock'`;
    return waiting.length > 0;
  });

/** Runs `work` against an open transaction that ran `write`, which commits once `work` waits. */
async function racing<T>(db: TestDatabase, write: string, work: () => Promise<T>, last = "select") {
  using written = gate();
  const rival = db.sql.begin(async (tx) => {
    await tx.unsafe(write);
    await written.wait();
    await tx.unsafe(last);
  });
  await written.reached;
  const working = work();
  await someoneWaits(db);
  written.open();
  await rival;
  return await working;
}

Deno.test("a concurrent update, delete or replacement of a row is never lost", async () => {
  await using db = await testDatabase();
  const to = (state?: { n: number }) => ({ n: state ? state.n + 1 : 1000 });
  for (
    const [write, expected] of [
      ["update t set n = n + 10", "(1,12)"],
      ["delete from t", "(1,1000)"],
      ["delete from t; insert into t values (1, 50)", "(1,51)"],
    ]
  ) {
    const applier = await tableFor(db.sql, ONE_ROW, fields);
    unwrap(await racing(db, write, () => applyPage(db.sql, applier, [{ key: 1, to }])));
    assertEquals(await dump(db.sql), [expected]);
  }
});

Deno.test("losing the race to insert a row is trouble that passes, not a failure", async () => {
  await using db = await testDatabase();
  for (const ddl of [TABLE, `${TABLE} create unique index on t (n)`]) {
    const applier = await tableFor(db.sql, ddl, fields);
    const apply = () => applyPage(db.sql, applier, [{ key: 1, to: add(1) }]);
    const lost = await racing(db, "insert into t values (1, 10)", apply);
    assertEquals(unwrapErr(lost, "Database").transient, true);
    unwrap(await apply());
    assertEquals(await dump(db.sql), ["(1,11)"]);
  }
});

Deno.test("rows are locked in key order, whatever order the events have", async () => {
  await using db = await testDatabase();
  const applier = await tableFor(db.sql, `${TABLE} insert into t values (10, 0), (9, 0)`, fields);
  const apply = () => applyPage(db.sql, applier, [{ key: [10, 9], to: add(1) }]);
  const second = "select from t where id = 10 for update nowait";
  unwrap(await racing(db, "select from t where id = 9 for update", apply, second));
  assertEquals(await dump(db.sql), ["(10,1)", "(9,1)"]);
});

Deno.test("folds and plain writers that share rows lose nothing", async () => {
  await using db = await testDatabase();
  const applier = await tableFor(db.sql, TABLE, fields);
  const folding = async (key: number[]) => {
    for (let done = 0; done < 25;) {
      const result = await applyPage(db.sql, applier, [{ key, to: add(1) }, { key, to: add(1) }]);
      if (result.isOk()) done++;
      else unwrapErr(result, "Database");
    }
  };
  const writing = async (id: number) => {
    for (let done = 0; done < 50; done++) {
      await db.sql`insert into t values (${id}, 1) on conflict (id) do update set n = t.n + 1`;
    }
  };
  await Promise.all([folding([1, 2]), folding([2, 1]), writing(1), writing(2)]);
  assertEquals(await dump(db.sql), ["(1,150)", "(2,150)"]);
});
