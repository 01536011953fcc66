import { assert, assertEquals, assertMatch } from "@std/assert";
import { laneOfKey } from "../../src/core/lanes.ts";
import { projectionStore } from "../../src/operations/projection_store.ts";
import { superviseProjections } from "../../src/operations/supervise/supervise_projections.ts";
import { checkRun, runLanes } from "../../src/projection/run_projection.ts";
import { takeLeadership } from "../../src/projection/take_leadership.ts";
import { hasPgBouncer, startPgBouncer } from "../../tools/faults/mod.ts";
import { sharedServerUrl, until, unwrap, unwrapErr } from "../support/mod.ts";
import { range, repeat, setup, totals } from "./setup.ts";

const more = "create table outbox (position integer)";
const byPosition = (count) => ({ count, id: "position", key: ({ position }) => `${position}` });

/** Makes projectors that have both kinds of effect, and checks that each happened once. */
function effects() {
  const fired = [];
  async function before({ position }, { tx, replaying, afterCommit }) {
    if (!replaying) await tx`insert into outbox values (${position})`;
    afterCommit(() => fired.push(position));
  }
  return {
    version: (revision, lanes) => totals({ before, revision, lanes }),
    async check(db, count) {
      const all = range(count).map((index) => index + 1);
      assertEquals(await db.value("select array(table outbox order by 1)"), all);
      assertEquals(fired.sort((a, b) => a - b), all);
      assertEquals(await db.sum(), count);
    },
  };
}

async function runOneLane(db, projector, lane) {
  const leader = unwrap(await takeLeadership(projector, { ...db.options, lane }));
  const plan = unwrap(checkRun(projector, db.options));
  unwrap(await runLanes([leader], { ...db.options, plan }).finally(() => leader.release()));
}

for (const [from, to] of [[1, 1], [3, 3], [1, 3], [3, 2]]) {
  Deno.test(`under writers and readers, ${from} lanes become ${to} with every effect once`, async () => {
    const { version, check } = effects();
    const [old, next] = [version(1, { count: from }), version(2, { count: to })];
    await using db = await setup({ more, count: 200, live: old });
    const live = db.run(old, { mode: "continuous" });
    let count = 200;
    await using writer = repeat(async () => count = (await db.append(3)).position);
    let floor = 200;
    await using reader = repeat(async () => {
      const sum = await db.sum();
      assert(sum >= floor, `the model went back from ${floor} to ${sum}`);
      floor = sum;
    });
    await using snapshots = repeat(() =>
      db.sql.begin("isolation level repeatable read", async (tx) => {
        const [{ passed }] = await tx`select min(position)::int as passed, pg_sleep(0.02)
          from tidemark.progress where projector = 'totals'`;
        const sum = await db.sum(tx);
        assert(sum >= passed, `a snapshot at position ${passed} saw ${sum} events`);
      })
    );
    await until(() => floor > 220);
    assert(unwrap(await db.rebuild(next)).swapped);
    unwrapErr(await live, "LeadershipLost");
    for (const each of [writer, reader, snapshots]) await each.stop();
    unwrap(await db.run(next));
    await check(db, count);
  });
}

Deno.test("the new code's supervisor takes over from the old one's at the swap", async () => {
  const { version, check } = effects();
  const [old, next] = [version(1, { count: 2 }), version(2, { count: 2 })];
  await using db = await setup({ more, live: old });
  const stop = new AbortController();
  const options = { ...db.options, signal: stop.signal, observer: { notify() {} } };
  const supervisors = [old, next].map((each) => superviseProjections([each], options));
  try {
    await using writer = repeat(() => db.append(3));
    await until(async () => await db.sum() > 30);
    unwrap(await db.rebuild(next, { alter: "alter table totals add note text" }));
    await writer.stop();
    const { position } = await db.append(1);
    await until(async () => await db.sum() === position);
    stop.abort();
    unwrap(await supervisors[1]);
    await check(db, position);
  } finally {
    stop.abort();
    await Promise.all(supervisors);
  }
});

Deno.test("stopped lanes at different positions keep every effect once, whatever the new split", async () => {
  for (
    const [from, to] of [
      [byPosition(2), byPosition(2)],
      [byPosition(2), byPosition(3)],
      [{ count: 2 }, byPosition(3)],
      [{ count: 2 }, undefined],
    ]
  ) {
    const { version, check } = effects();
    await using db = await setup({ more, live: version(1, from) });
    await db.append(20);
    await runOneLane(db, version(1, from), 1);
    await db.append(5);
    assertEquals(unwrap(await db.rebuild(version(2, to))).processed, 45);
    await check(db, 45);
  }
});

Deno.test("uneven lanes whose key is gone are refused until they are level", async () => {
  const { version, check } = effects();
  const old = version(1, byPosition(2));
  await using db = await setup({ more, live: old });
  await db.append(20);
  await runOneLane(db, old, laneOfKey("21", 2));
  assertMatch(unwrapErr(await db.rebuild(version(2)), "Configuration").message, /key .* is gone/);
  unwrap(await db.run(old));
  unwrap(await db.rebuild(version(2)));
  await check(db, 40);
});

Deno.test("a rebuild works by lease through a pooler", { ignore: !hasPgBouncer }, async () => {
  await using db = await setup();
  await using pooler = await startPgBouncer({ url: sharedServerUrl() });
  const destination = projectionStore(db.connect({ prepare: false }, pooler));
  const projector = totals({ factor: 2, lanes: { count: 2 } });
  unwrap(await db.rebuild(projector, { destination, leadership: "lease" }));
  assertEquals(await db.sum(), 40);
});
