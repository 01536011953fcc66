import { assertEquals } from "@std/assert";
import { projectionStore, runProjection } from "@tidemark/postgres";
import { rebuildProjection } from "../../src/operations/rebuild/rebuild_projection.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { counting, recorder, setup, supervisor } from "./setup.ts";

const tenfold = (overrides) =>
  recorder({
    apply: ({ data }, { tx }) => tx`insert into effects (n) values (${data.n * 10})`,
    ...overrides,
  });

for (const leadership of ["session", "lease"]) {
  Deno.test(`new code waits for its rebuild and then leads, and old code halts, by ${leadership}`, async () => {
    await using t = await setup();
    // No time-out may be what hands the projector over.
    const run = { ...t.run, leadership, leadershipTimeoutMs: 600_000 };
    const next = tenfold({ revision: 2, lanes: { count: 2 } });
    await using old = supervisor([recorder()], run);
    await t.through("recorder", [1]);
    await using fresh = supervisor([next], run);
    await until(() => fresh.heard("Retrying"));
    await t.through("recorder", [2]);
    assertEquals([await t.effects(), old.heard("Leadership").length], [[1, 2], 1]);

    const waiting = t.destination.waitFor("recorder", 3, { timeoutMs: 60_000 });
    unwrap(await rebuildProjection(next, t.run));
    assertEquals(unwrapErr(await old.result, "Halted").halts[0].kind, "DefinitionMismatch");
    await t.add([3]);
    unwrap(await waiting);
    assertEquals(await t.effects(), [10, 20, 30]);
    await t.untilState("Leading");
    unwrap(await fresh.stop());
  });
}

Deno.test("new code leaves a free lane alone, and stores no halt", async () => {
  await using t = await setup();
  await t.add([1]);
  unwrap(await runProjection(recorder(), t.run));
  await t.beginRebuild("recorder", { selection: "wider" });
  for (const next of [{ revision: 2 }, { selection: { id: "wider" } }]) {
    const { sql, seen } = counting(t.db, "members");
    await using fresh = supervisor([tenfold(next)], {
      ...t.run,
      destination: projectionStore(sql),
    });
    await until(() => seen.count >= 3);
    assertEquals([fresh.heard("Leadership"), fresh.heard("Retrying").length], [[], 1]);
    unwrap(await fresh.stop());
  }
  assertEquals((await t.status()).projectors[0].halt, null);
});

Deno.test("old code that starts beside the new leader halts without marking the projector", async () => {
  await using t = await setup();
  await using _fresh = supervisor([tenfold({ revision: 2 })], t.run);
  await t.through("recorder", [1]);
  await using old = supervisor([recorder()], t.run);
  unwrapErr(await old.result, "Halted");
  assertEquals((await t.status()).projectors[0].state, "Leading");
});

Deno.test("a supervisor goes on after a rebuild of the definition that it runs", async () => {
  await using t = await setup();
  await using running = supervisor([recorder()], t.run);
  await t.through("recorder", [1]);
  unwrap(await rebuildProjection(recorder(), t.run));
  await t.through("recorder", [2]);
  assertEquals(await t.effects(), [1, 2]);
  unwrap(await running.stop());
});
