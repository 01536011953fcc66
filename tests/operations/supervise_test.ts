import { assert, assertEquals } from "@std/assert";
import { projectionStore, resetProjection, runProjection } from "@tidemark/postgres";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import {
  counting,
  record,
  recorder,
  setup,
  summers,
  superviseProjections,
  supervisor,
} from "./setup.ts";

const failsAt = (n, overrides = {}) =>
  recorder({
    apply: (event, { tx }) => event.data.n === n ? Promise.reject("no") : record(tx, event),
    ...overrides,
  });

Deno.test("bad arguments are refused before anything runs", async () => {
  await using t = await setup();
  const destination = projectionStore(t.sql, { schema: "pg_x" });
  const observer = { notify() {} };
  for (
    const [projectors, options, words] of [
      [[recorder(), recorder()], t.run, 'Two projectors are named "recorder"'],
      [[], t.run, "at least one"],
      [recorder(), t.run, "an array"],
      [[recorder(), null], t.run, "name"],
      [[recorder()], undefined, "destination"],
      [[recorder()], { ...t.run, signal: new AbortController() }, "AbortSignal"],
      [[recorder()], { ...t.run, destination, observer }, "schema name"],
    ]
  ) {
    const { message } = unwrapErr(await superviseProjections(projectors, options), "Configuration");
    assert(message.includes(words), message);
  }
  assertEquals((await t.sql`select from tidemark.leaders`).length, 0);
});

Deno.test("standbys share one query a tick, and neither connect nor write", async () => {
  await using t = await setup();
  const projectors = ["a", "b", "c"].map((name) => recorder({ name }));
  await using leader = supervisor(projectors, t.run);
  await until(async () => (await t.sql`select from tidemark.progress`).length === 3);
  const sent = [];
  const sql = t.db.connect({
    max: 1,
    connection: { application_name: "standby", default_transaction_read_only: true },
    debug: (_, text) => sent.push(text),
  });
  const destination = projectionStore(sql);
  unwrap(await destination.ready());
  sent.length = 0;
  await using standby = supervisor(projectors, { ...t.run, destination });
  await until(() => sent.length >= 4);
  assertEquals(new Set(sent).size, 1);
  const own = await t.sql`select from pg_stat_activity where application_name = 'standby'`;
  assertEquals([own.length, standby.heard("Retrying"), leader.leading()], [1, [], 3]);
  assertEquals((await t.sql`select from tidemark.members`).length, 0);
});

Deno.test("a halt ends one projector, and is reported, stored and in the result", async () => {
  await using t = await setup();
  await using running = supervisor([failsAt(2, { lanes: { count: 2 } }), summers.fold()], t.run);
  await t.add([1, 2]);
  const [notice] = await until(() => running.heard("Halted"));
  assertEquals([notice.consumer.name, notice.error.kind], ["recorder", "Application"]);
  const [stored] = (await t.status()).projectors;
  assertEquals([stored.state, stored.halt.event.position], ["Halted", 2]);
  await until(() => running.leading() === 1);
  await t.through("sums", [3]);
  assertEquals([await t.effects(), await t.total()], [[1], 6]);

  const { halts } = unwrapErr(await running.stop(), "Halted");
  assertEquals(halts, [{ projector: "recorder", ...stored.halt, cause: "no" }]);
  assertEquals((await t.sql`select from tidemark.leadership where led`).length, 0);
});

Deno.test("without an observer a halt is printed, and with all halted the call resolves", async () => {
  await using t = await setup();
  await t.add([1]);
  const [printed, print] = [[], console.error];
  console.error = (line) => printed.push(line);
  const result = await superviseProjections([failsAt(1, { onError: () => "Stop" })], t.run)
    .finally(() => console.error = print);
  assertEquals(unwrapErr(result, "Halted").halts[0].kind, "Stopped");
  assertEquals(printed.length, 1);
  assert(printed[0].startsWith('tidemark: projector "recorder" has halted'));

  // The next deploy tries again.
  await using _fixed = supervisor([recorder()], t.run);
  await t.untilState("Leading");
  await t.through("recorder", [2]);
  assertEquals(await t.effects(), [1, 2]);
});

Deno.test("what is no halt is retried, and progress starts the count again", async () => {
  await using t = await setup();
  const destination = projectionStore(t.sql, { schema: "later" });
  const apply = (event, { tx, afterCommit }) => {
    afterCommit(() => Promise.reject("no"));
    return record(tx, event);
  };
  await using running = supervisor([recorder({ apply })], { ...t.run, destination });
  const attempts = (kind) =>
    running.heard("Retrying").filter(({ error }) => error.kind === kind).map((n) => n.attempt);
  await until(() => attempts("NotMigrated").includes(2));
  unwrap(await destination.migrate());
  for (const n of [1, 2]) {
    await t.add([n]);
    await until(() => attempts("AfterCommitFailed").length === n);
  }
  assertEquals([attempts("AfterCommitFailed"), await t.effects()], [[1, 1], [1, 2]]);
  unwrap(await running.stop());
});

Deno.test("a standby runs a projector from the start once its reset has finished", async () => {
  await using t = await setup();
  await t.add([1, 2]);
  unwrap(await runProjection(recorder(), t.run));
  const { sql, seen } = counting(t.db, "members");
  let standby;
  const reset = async (tx) => {
    standby = supervisor([recorder()], { ...t.run, destination: projectionStore(sql) });
    await until(() => seen.count >= 2);
    await tx`delete from effects`;
  };
  unwrap(await resetProjection(recorder({ reset }), t.run));
  await using _standby = standby;
  await t.through("recorder", [3]);
  assertEquals(await t.effects(), [1, 2, 3]);
});

Deno.test("a definition that fits nothing halts, and is stored when nobody else leads", async () => {
  await using t = await setup();
  await t.add([1]);
  unwrap(await runProjection(recorder(), t.run));
  // Only a run can find this mismatch, as it takes the source to compare two filters.
  const other = recorder({ selection: { id: "all", streams: { prefix: "x" } } });
  await using running = supervisor([other], t.run);
  const { halts: [halt] } = unwrapErr(await running.result, "Halted");
  assertEquals(halt.kind, "SelectionIdentityMismatch");
  assertEquals((await t.status()).projectors[0].halt.message, halt.message);
});

Deno.test("a supervisor ends when its client does", async () => {
  await using t = await setup();
  const sql = t.db.connect();
  const running = supervisor([recorder()], { ...t.run, destination: projectionStore(sql) });
  await until(() => running.leading() === 1);
  await sql.end();
  unwrap(await running.result);
  assertEquals(await t.leaderPid(), undefined);
});
