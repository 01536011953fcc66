import { assertEquals, assertStringIncludes } from "@std/assert";
import { ok } from "neverthrow";
import {
  claimProgress,
  eventStore,
  fencedTransaction,
  projectionStore,
  runProjection,
  takeLeadership,
} from "@tidemark/postgres";
import {
  hasPgBouncer,
  pgBouncerPrepares,
  startPgBouncer,
  startProxy,
} from "../../tools/faults/mod.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { range, record, recorder, setup } from "./setup.ts";

for (const leadership of ["session", "lease"]) {
  Deno.test(`a ${leadership} leader keeps out both kinds of runner until it lets go`, async () => {
    await using t = await setup();
    const leader = unwrap(await takeLeadership(recorder(), { ...t.run, leadership }));
    for (const other of ["session", "lease"]) {
      unwrapErr(await runProjection(recorder(), { ...t.run, leadership: other }), "LeadershipBusy");
    }
    unwrap(await runProjection(recorder({ name: "another" }), t.run));
    await leader.release();
    unwrap(await runProjection(recorder(), t.run));
  });

  Deno.test(`a slow but living apply keeps its ${leadership} leadership`, async () => {
    await using t = await setup({ settings: { idle_in_transaction_session_timeout: 500 } });
    await t.add([1]);
    if ((await t.sql`select from pg_settings where name = 'transaction_timeout'`).length > 0) {
      await t.sql`alter database ${t.sql(t.db.name)} set transaction_timeout = 1500`;
    }
    const run = { ...t.run, leadership, leadershipTimeoutMs: 1500 };
    const apply = async (event, { tx }) => {
      await new Promise((resolve) => setTimeout(resolve, 2000));
      await tx`select pg_sleep(2.3)`;
      unwrapErr(await runProjection(recorder(), run), "LeadershipBusy");
      await record(tx, event);
    };
    unwrap(await runProjection(recorder({ apply }), run));
    assertEquals(await t.effects(), [1]);
  });

  Deno.test(`a ${leadership} leader that is cut off gives up, and is replaced`, async () => {
    await using t = await setup();
    await t.add([1, 2]);
    await using proxy = await startProxy(t.db);
    const destination = projectionStore(t.db.connect({}, proxy));
    const apply = (event, { tx }) => {
      if (event.data.n === 2) proxy.freeze("all");
      return record(tx, event);
    };
    const cutOff = { ...t.run, destination, leadership, leadershipTimeoutMs: 1000 };
    unwrapErr(await runProjection(recorder({ apply }), cutOff), "LeadershipLost");
    await until(async () => (await runProjection(recorder(), t.run)).isOk());
    proxy.thaw();
    assertEquals(await t.effects(), [1, 2]);
  });
}

Deno.test("the fence refuses stale progress, an ended term and a move backwards", async () => {
  await using t = await setup();
  await t.add([1]);
  const to = unwrap(await t.run.source.seek(1));
  const write = (cursor) => async (lend) =>
    (await lend((tx) => tx`insert into effects (n) values (1)`)).map(() => cursor);
  const old = unwrap(await takeLeadership(recorder(), { ...t.run, leadership: "lease" }));
  const start = unwrap(await claimProgress(old, t.run.source));
  await t.sql`update tidemark.leaders set lease_until = now()`;
  const leader = unwrap(await takeLeadership(recorder(), { ...t.run, leadership: "lease" }));
  unwrapErr(await fencedTransaction(old, start, write(to)), "LeadershipLost");
  await old.release();

  const moved = unwrap(await fencedTransaction(leader, start, write(to)));
  unwrapErr(await fencedTransaction(leader, start, write(to)), "LeadershipLost");
  unwrapErr(await fencedTransaction(leader, moved, write(start.cursor)), "Configuration");
  const ignoring = async (lend) => (await lend(() => Promise.reject("boom")), ok(to));
  unwrapErr(await fencedTransaction(leader, moved, ignoring), "Failed");
  const ousted = async (lend) => {
    await t.sql`update tidemark.leaders set term = null`;
    return write(to)(lend);
  };
  unwrapErr(await fencedTransaction(leader, moved, ousted), "LeadershipLost");
  await leader.release();
  assertEquals(await t.effects(), [1]);
});

Deno.test("an idle leader whose backend is killed says so", async () => {
  await using t = await setup();
  const live = runProjection(recorder(), { ...t.run, mode: "continuous" });
  await until(() => t.sql`select from tidemark.progress`);
  await t.sql`select pg_terminate_backend(${await t.leaderPid()})`;
  unwrapErr(await live, "LeadershipLost");
});

Deno.test("leaders take no connection from a pool of one", async () => {
  await using t = await setup();
  await t.add([1]);
  const sql = t.db.connect({ max: 1 });
  const run = { source: eventStore(sql).source("primary"), destination: projectionStore(sql) };
  const apply = async (event, { tx }) => (await sql`select 1`, record(tx, event));
  const results = await Promise.all(
    range(1, 5).map((n) => runProjection(recorder({ name: `p${n}`, apply }), run)),
  );
  assertEquals(results.map((result) => unwrap(result).processed), [1, 1, 1, 1, 1]);
});

Deno.test({
  name: "session leadership through a transaction pooler is refused, and leaves no lock",
  ignore: !hasPgBouncer,
  async fn() {
    await using t = await setup();
    await t.add([1]);
    await using pooler = await startPgBouncer(t.db);
    const destination = projectionStore(t.db.connect({ prepare: false }, pooler));
    const runs = [1, 2].map(() => runProjection(recorder(), { ...t.run, destination }));
    for (const result of await Promise.all(runs)) {
      assertStringIncludes(unwrapErr(result, "Configuration").message, 'leadership: "lease"');
    }
    unwrap(await runProjection(recorder(), t.run));
    assertEquals(await t.effects(), [1]);
  },
});

for (const prepare of [false, true]) {
  Deno.test({
    name: `racing lease runners through a transaction pooler are exact, with prepare: ${prepare}`,
    ignore: !hasPgBouncer,
    async fn() {
      await using t = await setup();
      await t.add(range(1, 200));
      await using pooler = await startPgBouncer(t.db);
      const sql = t.db.connect({ prepare }, pooler);
      const run = {
        source: eventStore(sql).source("primary"),
        destination: projectionStore(sql),
        leadership: "lease",
        leadershipTimeoutMs: 2000,
        maxEventsPerTransaction: 7,
      };
      const skipping = recorder({ onError: () => "Skip" });
      for (const result of await Promise.all(range(1, 3).map(() => runProjection(skipping, run)))) {
        if (result.isOk() || result.error.kind === "LeadershipBusy") continue;
        // A pooler that loses prepared statements may stop a run, which must then say what to do.
        assertEquals([prepare, pgBouncerPrepares], [true, false], result.error.message);
        assertStringIncludes(result.error.message, "prepare: false");
      }
      if (!prepare || pgBouncerPrepares) assertEquals(await t.position(), 200);
      await until(async () => (await runProjection(skipping, t.run)).isOk());
      assertEquals(await t.effects(), range(1, 200));
    },
  });
}

Deno.test("a slow statement keeps its leadership when the login switches to another role", async () => {
  await using t = await setup();
  await t.add([1]);
  // Such a role, common with rotated logins, cannot see what its own sessions are doing.
  const sql = t.db.connect({ connection: { role: "pg_database_owner" } });
  await t.sql`grant usage on schema tidemark to pg_database_owner`;
  await t.sql`grant all on all tables in schema tidemark to pg_database_owner`;
  const apply = (_, { tx }) => tx`select pg_sleep(2.3)`;
  const run = { ...t.run, destination: projectionStore(sql), leadershipTimeoutMs: 1500 };
  assertEquals(unwrap(await runProjection(recorder({ apply }), run)).processed, 1);
});
