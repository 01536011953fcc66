import { assert, assertEquals } from "@std/assert";
import { eventBus, eventStore, projectionStore, runProjection } from "@tidemark/postgres";
import { measureLags } from "../../src/operations/measure_lags.ts";
import { gate, until, unwrap, unwrapErr } from "../support/mod.ts";
import { added, quick, readStatus, recorder, setup, supervisor } from "./setup.ts";

const NO_LAG = { events: 0, seconds: 0 };

/** Stores an event an hour old at each position that a query gives. */
const storeOld = (t, positions) =>
  t.sql.begin(async (tx) => {
    await tx`select tidemark.announce()`;
    await tx.unsafe(`insert into tidemark.events
      select n, n, now() - interval '1 hour', md5(n::text)::uuid, 7, 'old', 'added', '{"n":0}'
      from (${positions}) p(n)`);
  });

Deno.test("a caught-up projector is healthy with no leader, and a stuck one is not", async () => {
  await using t = await setup();
  await t.add([1]);
  unwrap(await runProjection(recorder(), t.run));
  const idle = { state: "NoLeader", position: 1, lag: NO_LAG, halt: null };
  const lanes = [{ lane: 0, pid: null, ...idle }];
  assertEquals(await t.status(), {
    healthy: true,
    head: 1,
    horizon: 1,
    blocker: null,
    projectors: [{
      name: "recorder",
      ...idle,
      healthy: true,
      deadLetters: 0,
      lanes,
      rebuild: null,
    }],
    subscriptions: [],
  });

  await storeOld(t, "values (10), (20)");
  const { healthy, projectors: [{ lag }] } = await t.status();
  assertEquals([healthy, lag.events, Math.floor(lag.seconds / 600)], [false, 2, 6]);
  assert((await t.status({ maxLagSeconds: 7200 })).healthy);
});

Deno.test("a leader that is stuck in one lane makes its projector unhealthy", async () => {
  await using t = await setup();
  await storeOld(t, "values (1)");
  const stuck = gate();
  await using _running = supervisor([recorder({ lanes: { count: 2 }, apply: stuck.wait })], t.run);
  using _ = stuck;
  await until(() => t.sql`select from tidemark.progress where position = 1`);
  await stuck.reached;
  const [{ state, healthy, position, lag, lanes }] = (await t.status()).projectors;
  assertEquals([state, healthy, position, lag.events], ["Leading", false, 0, 1]);
  assertEquals(lanes.map((lane) => lane.lag.events).sort(), [0, 1]);
  assert(lanes.every(({ pid }) => pid > 0));
});

Deno.test("status names the open append that holds the horizon", async () => {
  await using t = await setup();
  await t.db.connect({ connection: { application_name: "importer" } }).begin(async (tx) => {
    unwrap(await t.store.append(added([1], "open"), { tx }));
    await t.add([2]);
    const [{ pid }] = await tx`select pg_backend_pid() pid`;
    const { head, horizon, blocker } = await t.status();
    assertEquals([head, horizon, blocker.pid, blocker.name], [2, 0, pid, "importer"]);
    assert(blocker.ageMs >= 0);
  });
});

Deno.test("subscriptions show without a destination, and one that fails is unhealthy", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  await using bus = eventBus(t.store, { retry: quick });
  bus.errors()[Symbol.asyncIterator]().next();
  unwrap(await bus.subscribe("fine", () => {}));
  unwrap(await bus.subscribe("stuck", ({ data }) => data.n === 2 && Promise.reject("no")));
  const { healthy, subscriptions: [fine, stuck] } = await until(async () => {
    const status = unwrap(await readStatus({ store: t.store }));
    return `${status.subscriptions.map(({ state }) => state)}` === "CaughtUp,Retrying" && status;
  });
  assertEquals([healthy, fine.healthy, fine.lag, stuck.healthy], [false, true, NO_LAG, false]);
  assertEquals([stuck.position, stuck.lag.events, stuck.failure.event.position], [1, 2, 2]);
});

Deno.test("a projector of another store is given no lag", async () => {
  await using t = await setup();
  const other = eventStore(t.sql, { schema: "other" });
  unwrap(await other.migrate());
  unwrap(await other.append(added([1])));
  await t.add([1, 2, 3]);
  unwrap(await runProjection(recorder(), { ...t.run, source: other.source("primary") }));
  const [{ lag, halt, healthy }] = (await t.status()).projectors;
  assertEquals([lag, halt, healthy], [null, null, false]);
  assertEquals((await t.status({ store: other })).projectors[0].lag, NO_LAG);
});

Deno.test("progress that the store no longer bears out is not called caught up", async () => {
  await using t = await setup();
  await t.add([1]);
  unwrap(await runProjection(recorder(), t.run));
  await t.sql`update tidemark.progress set event_id = gen_random_uuid()`;
  const [{ lag, halt, healthy }] = (await t.status()).projectors;
  assertEquals([lag, halt.kind, healthy], [null, "SourceRewound", false]);
});

Deno.test("a rebuild is a state of its projector, beside its dead letters", async () => {
  await using t = await setup();
  await t.add([1, 2]);
  const skipping = recorder({ apply: () => Promise.reject("no"), onError: () => "Skip" });
  unwrap(await runProjection(skipping, t.run));
  await t.beginRebuild("recorder");
  const { projectors } = await t.status();
  assertEquals(projectors.length, 1);
  const [{ state, position, healthy, deadLetters, rebuild }] = projectors;
  assertEquals([state, position, healthy, deadLetters], ["Rebuilding", 2, true, 2]);
  assertEquals([rebuild.state, rebuild.position, rebuild.lag.events], ["NoLeader", 0, 2]);
});

Deno.test("lag is exact up to 100,000 events, and past that never too low", async () => {
  await using t = await setup();
  await storeOld(t, "select generate_series(2, 200020, 2)");
  const marks = [0, 18, 20, 21, 22, 100_001, 200_018, 200_020, 300_000];
  const measures = unwrap(await measureLags(t.store, marks));
  assertEquals(
    marks.map((mark) => measures.get(mark).lag.events),
    [100_020, 100_002, 100_000, 100_000, 99_999, 50_010, 1, 0, 0],
  );
});

Deno.test("status refuses what it cannot use", async () => {
  await using t = await setup();
  const { store } = t;
  for (
    const options of [undefined, {}, { store, destination: t.sql }, { store, maxLagSeconds: NaN }]
  ) {
    unwrapErr(await readStatus(options), "Configuration");
  }
  const destination = projectionStore(t.sql, { schema: "none" });
  unwrapErr(await readStatus({ store, destination }), "NotMigrated");
});
