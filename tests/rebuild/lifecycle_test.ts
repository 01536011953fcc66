import { assert, assertEquals, assertMatch } from "@std/assert";
import * as v from "valibot";
import { foldProjector, statementProjector } from "../../src/core/projector.ts";
import { rebuildName } from "../../src/core/rebuild_name.ts";
import { statement } from "../../src/core/statement.ts";
import { abandonRebuild } from "../../src/operations/rebuild/abandon_rebuild.ts";
import { resetProjection } from "../../src/projection/reset_projection.ts";
import { spawnScript } from "../../tools/faults/mod.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { base, listener, pauseAt, setup, totals } from "./setup.ts";

const alter = "alter table totals add column events integer not null";

/** Leaves a rebuild that has done 10 events. */
async function cancelHalfway(db, more = {}) {
  const stop = new AbortController();
  const before = ({ position }) => position === 10 && stop.abort();
  return unwrap(await db.rebuild(totals({ factor: 2, before, ...more }), { signal: stop.signal }));
}

Deno.test("a rebuild replaces the model, reports its progress and leaves nothing behind", async () => {
  await using db = await setup();
  const observer = listener();
  const outcome = await db.rebuild(totals({ factor: 2 }), {
    observer,
    maxEventsPerTransaction: 10,
  });
  assertEquals(unwrap(outcome), {
    kind: "CaughtUp",
    position: 20,
    processed: 20,
    skipped: 0,
    swapped: true,
  });
  assertEquals([await db.sum(), await db.traces()], [40, 0]);
  const steps = observer.notices.filter(({ kind }) => kind === "Progressed");
  assertEquals(steps.at(-1).consumer.name, rebuildName("totals"));
  assert(steps.length >= 2 && steps.every(({ head }) => head === 20));
  assertEquals(steps.at(-1).position, 20);
});

Deno.test("a statement projector and a fold are rebuilt with new columns, in lanes", async () => {
  const next = { ...base, revision: 2, lanes: { count: 3 } };
  for (
    const projector of [
      statementProjector({
        ...next,
        statements: ({ stream }) => [
          statement`insert into totals values (${stream}, 2, 1) on conflict (stream)
            do update set total = totals.total + 2, events = totals.events + 1`,
        ],
      }),
      foldProjector({
        ...next,
        table: "public.totals",
        keyColumn: "stream",
        state: v.object({ total: v.number(), events: v.number() }),
        key: ({ stream }) => stream,
        evolve: ({ total, events } = { total: 0, events: 0 }) => ({
          total: total + 2,
          events: events + 1,
        }),
      }),
    ]
  ) {
    await using db = await setup();
    await db.append(5);
    assertEquals(unwrap(await db.rebuild(projector, { alter })).processed, 25);
    assertEquals([await db.sum(), await db.value("select sum(events)::int from totals")], [50, 25]);
  }
});

Deno.test("new columns need a higher revision, which then fences out the old code", async () => {
  await using db = await setup();
  const withDefault = { alter: `${alter} default 0` };
  assertMatch(
    unwrapErr(await db.rebuild(totals(), withDefault), "Configuration").message,
    /revision above 1/,
  );

  const observer = listener();
  const old = db.run(totals(), { mode: "continuous", observer });
  await until(() => observer.notices.length);
  unwrap(await db.rebuild(totals({ revision: 2, factor: 2 }), withDefault));
  await db.append(1);
  assertMatch(unwrapErr(await old).kind, /LeadershipLost|DefinitionMismatch/);
  unwrapErr(await db.run(totals()), "DefinitionMismatch");
  unwrap(await db.run(totals({ revision: 2, factor: 2 })));
  assertEquals(await db.sum(), 42);
});

Deno.test("the swap ends an idle leader's term at its next heartbeat", async () => {
  for (const leadership of ["session", "lease"]) {
    await using db = await setup({ count: 0 });
    const observer = listener();
    const old = db.run(totals(), {
      mode: "continuous",
      observer,
      leadership,
      leadershipTimeoutMs: 2000,
    });
    await until(() => observer.notices.length);
    unwrap(await db.rebuild(totals(), { leadership }));
    unwrapErr(await old, "LeadershipLost");
  }
});

Deno.test("a continuous rebuild goes on as the projector", async () => {
  await using db = await setup();
  const stop = new AbortController();
  const running = db.rebuild(totals({ factor: 2 }), { mode: "continuous", signal: stop.signal });
  await until(async () => await db.sum() === 40);
  await db.append(5);
  await until(async () => await db.sum() === 50);
  stop.abort();
  const { kind, swapped, processed } = unwrap(await running);
  assertEquals([kind, swapped, processed], ["Cancelled", true, 25]);
});

Deno.test("a rebuild cures a halted projector, and only what it had passed is a replay", async () => {
  await using db = await setup({ live: null });
  const failing = totals({ before: ({ position }) => assert(position !== 8) });
  unwrapErr(await db.run(failing), "Application");
  const [fresh, fired] = [[], []];
  const before = ({ position }, { replaying, afterCommit }) => {
    if (!replaying) fresh.push(position);
    afterCommit(() => fired.push(position));
  };
  unwrap(await db.rebuild(totals({ before })));
  assertEquals([fresh[0], fresh.length, fired], [8, 13, fresh]);
  assertEquals(await db.value("select count(halt)::int from tidemark.leaders"), 0);
});

Deno.test("events that only the new selection takes are replays up to the live position", async () => {
  await using db = await setup({
    live: totals({ selection: { id: "one", streams: { prefix: "s-1" } } }),
  });
  await db.append(3);
  const flags = [];
  unwrap(await db.rebuild(totals({ before: (_, { replaying }) => flags.push(replaying) })));
  assertEquals(flags, [...Array(20).fill(true), false, false, false]);
  assertEquals(await db.sum(), 23);
});

Deno.test("a projector that never ran is built, unless that would empty a filled table", async () => {
  await using db = await setup({ live: null });
  const name = "é".repeat(255);
  assertEquals(unwrap(await db.rebuild(totals({ name }))).processed, 20);
  assertMatch(unwrapErr(await db.rebuild(totals()), "Configuration").message, /never run/);
  assertEquals(await db.sum(), 20);
});

Deno.test("the new tables start with what reset puts in them", async () => {
  await using db = await setup();
  const reset = (tx) => tx.unsafe("truncate totals; insert into totals values ('seed', 100)");
  unwrap(await db.rebuild(totals({ reset })));
  assertEquals(await db.sum(), 120);
});

Deno.test("a table is not emptied of rows that reset keeps", async () => {
  const counter = totals({
    apply: (_, { tx }) => tx`update totals set total = total + 1`,
    reset: (tx) => tx`update totals set total = 0`,
  });
  await using db = await setup({ more: "insert into totals values ('all', 0)", live: counter });
  assertMatch(unwrapErr(await db.rebuild(counter), "Configuration").message, /lose all its rows/);
  assertEquals(await db.sum(), 20);
});

Deno.test("the rebuild's dead letters replace the live ones", async () => {
  const skipping = (...positions) =>
    totals({
      before: ({ position }) => assert(!positions.includes(position)),
      onError: () => "Skip",
    });
  await using db = await setup({ live: skipping(3, 4) });
  assertEquals(unwrap(await db.rebuild(skipping(4, 5))).skipped, 2);
  const letters = await db
    .sql`select projector, position::int, replaying from tidemark.dead_letters order by 2`.values();
  assertEquals([...letters], [["totals", 4, false], ["totals", 5, true]]);
});

Deno.test("a rebuild resumes after its process is killed", async () => {
  await using db = await setup();
  await using script = await spawnScript(
    new URL("./fixtures/rebuild_and_hang.ts", import.meta.url),
    { env: { DATABASE_URL: db.url } },
  );
  await script.line("hanging");
  script.signal("SIGKILL");
  await until(() => db.value("select not bool_or(led) from tidemark.leadership"));
  assertEquals(await db.sum(), 20);
  assertEquals(unwrap(await db.rebuild(totals({ factor: 2 }))).processed, 10);
  assertEquals(await db.sum(), 40);
});

Deno.test("a cancelled rebuild resumes, or starts afresh if what it was made from has changed", async () => {
  await using db = await setup();
  const { kind, swapped } = await cancelHalfway(db);
  assertEquals([kind, swapped, await db.sum()], ["Cancelled", false, 20]);
  assertEquals(unwrap(await db.rebuild(totals({ factor: 2 }))).processed, 10);

  await cancelHalfway(db);
  assertEquals(unwrap(await db.rebuild(totals({ factor: 3, revision: 2 }))).processed, 20);
  await cancelHalfway(db, { revision: 2 });
  await db.sql`create index late on totals (total)`;
  assertEquals(unwrap(await db.rebuild(totals({ factor: 3, revision: 2 }))).processed, 20);
  assertEquals([await db.sum(), await db.value("select to_regclass('late')::text")], [60, "late"]);

  await cancelHalfway(db, { revision: 2 });
  unwrap(await resetProjection(totals(), db.options));
  assertEquals(unwrap(await db.rebuild(totals({ factor: 3, revision: 2 }))).processed, 20);
  assertEquals(await db.sum(), 60);
});

Deno.test("a reset under a running rebuild is refused", async () => {
  await using db = await setup();
  using pause = pauseAt(10);
  const running = db.rebuild(totals({ before: pause.before }));
  await pause.reached;
  unwrap(await resetProjection(totals(), db.options));
  pause.open();
  assertMatch(unwrapErr(await running, "Configuration").message, /was reset/);
  assertEquals(await db.sum(), 0);
});

Deno.test("a running rebuild can be neither doubled nor abandoned", async () => {
  await using db = await setup();
  using pause = pauseAt(10);
  const running = db.rebuild(totals({ before: pause.before }));
  await pause.reached;
  unwrapErr(await db.rebuild(totals({ lanes: { count: 2 } })), "LeadershipBusy");
  unwrapErr(await abandonRebuild(totals(), db.options), "LeadershipBusy");
  pause.open();
  assert(unwrap(await running).swapped);
});

Deno.test("abandoning leaves nothing behind, and the live projector as it was", async () => {
  await using db = await setup();
  const before = ({ position }) => assert(position !== 3 && position !== 9);
  const onError = ({ event }) => event.position === 3 ? "Skip" : "Stop";
  const outcome = unwrap(await db.rebuild(totals({ before, onError, lanes: { count: 2 } })));
  assertEquals([outcome.kind, outcome.swapped], ["Stopped", false]);
  assert(await db.traces() > 0);
  assertEquals(unwrap(await abandonRebuild(totals(), db.options)), true);
  assertEquals(unwrap(await abandonRebuild(totals(), db.options)), false);
  assertEquals(await db.traces(), 0);
  await db.append(1);
  unwrap(await db.run(totals()));
  assertEquals(await db.sum(), 21);
});

Deno.test("a live position that the source has lost is refused", async () => {
  await using db = await setup();
  await db.sql`update tidemark.progress set event_id = ${crypto.randomUUID()}`;
  unwrapErr(await db.rebuild(totals({ factor: 2 })), "SourceRewound");
  assertEquals(await db.sum(), 20);
});

Deno.test("bad input is refused before anything is made", async () => {
  await using db = await setup();
  for (
    const [definition, options, message] of [
      [{ tables: undefined }, {}, /Declare its tables/],
      [{ tables: ["nope"] }, {}, /does not exist/],
      [{ name: rebuildName("totals") }, {}, /reserved/],
      [{}, { alter: () => {} }, /string of SQL/],
      [{}, { alter: "alter tabel totals" }, /syntax error/],
      [{}, { alter: "commit" }, /transaction-control/],
      [{}, { alter: "drop table totals" }, /dropped or renamed/],
      [{}, { alter: "create type mood as enum ()" }, /type mood/],
      [{}, { alter: "alter table public.totals drop column total" }, /public.totals/],
      [{}, { alter: "drop table public.totals" }, /outside the rebuild/],
      [{}, { alter: "grant select on public.totals to public" }, /live tables/],
      [{}, { source: db.store.source("other") }, /built with source/],
    ]
  ) assertMatch(unwrapErr(await db.rebuild(totals(definition), options)).message, message);
  assertEquals(await db.sum(), 20);
  assertEquals(
    await db.value("select count(*)::int from pg_namespace where nspname ~ 'rebuild'"),
    0,
  );
});
