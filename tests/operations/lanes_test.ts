import { assert, assertEquals } from "@std/assert";
import { resetProjection, runProjection } from "@tidemark/postgres";
import { laneOfKey } from "../../src/core/lanes.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { added, range, recorder, setup, summers, supervisor } from "./setup.ts";

const scatter = async (t, ns) =>
  unwrap(await t.store.append(ns.map((n) => added([n], `s-${n % 17}`)))).position;

for (const leadership of ["session", "lease"]) {
  Deno.test(`lanes follow supervisors that come and go, exactly once and in key order, by ${leadership}`, async () => {
    await using t = await setup();
    const lanes = { count: 6, id: "n mod 10", key: ({ data }) => `${data.n % 10}` };
    const start = () => supervisor([recorder({ lanes })], { ...t.run, leadership });
    let count = 0;
    const writeUntil = (condition) =>
      until(async () => (await scatter(t, range(count + 1, count += 10)), condition()));

    await using first = start();
    await writeUntil(() => first.leading() === 6);
    await using second = start();
    await using third = start();
    await writeUntil(() => [first, second, third].every((each) => each.leading() === 2));
    unwrap(await first.stop());
    await writeUntil(() => second.leading() === 3 && third.leading() === 3);
    await t.through("recorder", [++count]);

    const byKey = (a, b) => a % 10 - b % 10;
    assertEquals((await t.effects()).sort(byKey), range(1, count).sort(byKey));
    await Promise.all([second.stop(), third.stop()]);
    assertEquals((await t.sql`select from tidemark.members`).length, 0);
  });
}

for (const [kind, summer] of Object.entries(summers)) {
  Deno.test(`a reset covers all the lanes of a supervised ${kind} projector`, async () => {
    await using t = await setup();
    const projector = summer({ lanes: { count: 3 } });
    const position = await scatter(t, range(1, 100));
    for (let round = 0; round < 2; round++) {
      await using running = supervisor([projector], t.run);
      unwrap(await t.destination.waitFor(projector, position, { timeoutMs: 60_000 }));
      assertEquals(await t.total(), 5050);
      unwrapErr(await resetProjection(projector, t.run), "LeadershipBusy");
      unwrap(await running.stop());
      unwrap(await resetProjection(projector, t.run));
      assertEquals([await t.total(), (await t.status()).projectors], [0, []]);
    }
  });
}

Deno.test("another number of lanes, or another key, is refused and applies nothing", async () => {
  await using t = await setup();
  await scatter(t, range(1, 20));
  unwrap(await runProjection(recorder({ lanes: { count: 2 } }), t.run));
  await scatter(t, range(21, 40));
  for (const lanes of [undefined, { count: 3 }, { count: 2, id: "type", key: (e) => e.type }]) {
    unwrapErr(await runProjection(recorder({ lanes }), t.run), "DefinitionMismatch");
    await using running = supervisor([recorder({ lanes })], t.run);
    const [{ error }] = await until(() => running.heard("Halted"));
    assertEquals(error.kind, "DefinitionMismatch");
  }
  assertEquals((await t.effects()).length, 20);
});

Deno.test("a fold halts at an event whose keys are in different lanes", async () => {
  await using t = await setup();
  const keys = [0, 1].map((lane) => [..."abcdefgh"].find((key) => laneOfKey(key, 2) === lane));
  await t.add([1]);
  await using running = supervisor([summers.fold({ lanes: { count: 2 }, key: () => keys })], t.run);
  const { message } = unwrapErr(await running.result, "Halted");
  assert(message.includes("keys in different lanes"), message);
  assertEquals(await t.total(), 0);
});
