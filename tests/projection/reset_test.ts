import { assertEquals } from "@std/assert";
import { replayProjection, resetProjection, runProjection } from "@tidemark/postgres";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { range, record, recorder, setup } from "./setup.ts";

Deno.test("a reset is refused while a runner leads, and replays then give full totals", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  const stop = new AbortController();
  const live = runProjection(recorder(), { ...t.run, mode: "continuous", signal: stop.signal });
  await until(async () => await t.position() === 3);
  unwrapErr(await resetProjection(recorder(), t.run), "LeadershipBusy");
  unwrapErr(await replayProjection(recorder(), t.run), "LeadershipBusy");
  assertEquals(await t.effects(), [1, 2, 3]);
  stop.abort();
  unwrap(await live);
  for (const _ of range(1, 2)) {
    assertEquals(unwrap(await replayProjection(recorder(), t.run)).processed, 3);
    assertEquals(await t.effects(), [1, 2, 3]);
  }
});

Deno.test("a replay is one term of leadership", async () => {
  await using t = await setup();
  await t.add([1]);
  const changes = [];
  const notify = (notice) => notice.kind === "Leadership" && changes.push(notice.change);
  unwrap(await replayProjection(recorder(), { ...t.run, observer: { notify } }));
  assertEquals(changes, ["Taken", "Released"]);
});

Deno.test("a reset that cannot empty the model changes nothing", async () => {
  await using t = await setup();
  await t.add([1, 2]);
  unwrap(await runProjection(recorder(), t.run));
  const reset = async (tx) => {
    await tx`delete from effects`;
    throw new Error("boom");
  };
  unwrapErr(await resetProjection(recorder({ reset }), t.run), "ResetFailed");
  unwrapErr(await resetProjection(recorder({ tables: undefined }), t.run), "Configuration");
  unwrapErr(
    await resetProjection(recorder({ tables: ["effects", "gone"] }), t.run),
    "Configuration",
  );
  await t.sql`create table other (seq bigint references effects on delete cascade)`;
  unwrapErr(await resetProjection(recorder(), t.run), "ResetFailed");
  assertEquals([await t.effects(), await t.position()], [[1, 2], 2]);
});

Deno.test("a reset calls reset(tx), and deletes progress and dead letters", async () => {
  await using t = await setup();
  await t.add([1, 2, 2 ** 40]);
  const skipping = recorder({
    onError: () => "Skip",
    reset: (tx) => tx`delete from effects where n = 1`,
  });
  assertEquals(unwrap(await runProjection(skipping, t.run)).skipped, 1);
  unwrap(await resetProjection(skipping, t.run));
  assertEquals([await t.effects(), await t.position()], [[2], 0]);
  assertEquals((await t.sql`select from tidemark.dead_letters`).length, 0);
});

Deno.test("replaying is true up to the old progress, through a crash and a second reset", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  let seen = new Map();
  const noting = (failAt?) =>
    recorder({
      apply(event, { tx, replaying }) {
        if (event.data.n === failAt) throw new Error("crash");
        seen.set(event.data.n, replaying);
        return record(tx, event);
      },
    });
  unwrap(await runProjection(noting(), t.run));
  assertEquals([...seen.values()], [false, false, false]);
  await t.add([4]);
  unwrapErr(await replayProjection(noting(2), t.run), "Application");
  seen = new Map();
  unwrapErr(await replayProjection(noting(3), t.run), "Application");
  unwrap(await runProjection(noting(), t.run));
  assertEquals([...seen.values()], [true, true, true, false]);
});

Deno.test("a signal that is no AbortSignal is refused before anything is reset", async () => {
  await using t = await setup();
  await t.add([1]);
  unwrap(await runProjection(recorder(), t.run));
  for (const call of [replayProjection, runProjection]) {
    unwrapErr(await call(recorder(), { ...t.run, signal: new AbortController() }), "Configuration");
  }
  assertEquals(await t.effects(), [1]);
});
