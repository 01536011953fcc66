import { assert, assertEquals } from "@std/assert";
import { getEventListeners } from "node:events";
import { projectionStore, runProjection } from "@tidemark/postgres";
import { laneOfKey } from "../../src/core/lanes.ts";
import { hasNode, spawnScript, startProxy } from "../../tools/faults/mod.ts";
import { gate, until, unwrap, unwrapErr } from "../support/mod.ts";
import { counting, range, record, recorder, setup, supervisor } from "./setup.ts";

const long = { timeoutMs: 60_000 };

Deno.test("a wait ends only once every lane has committed, selected event or not", async () => {
  await using t = await setup();
  using slow = gate();
  const projector = recorder({
    selection: { id: "s", streams: { prefix: "s" } },
    lanes: { count: 2 },
    apply: async (event, { tx }) => (await slow.wait(), await record(tx, event)),
  });
  await t.add([1]);
  const { position } = await t.add([2], "other");
  const running = supervisor([projector], t.run);
  try {
    const idle = 1 - laneOfKey("s", 2);
    await until(() => t.sql`select from tidemark.progress where lane = ${idle} and position = 2`);
    const waiting = t.destination.waitFor(projector, position, long);
    const early = await until(async () => {
      const result = await t.destination.waitFor(projector, position, { timeoutMs: 50 });
      return unwrapErr(result, "WaitTimedOut").position !== null && result.error;
    });
    assertEquals(early.position, 0);
    slow.open();
    unwrap(await waiting);
    assertEquals(await t.effects(), [1]);
  } finally {
    slow.open();
    await running.stop();
  }
});

Deno.test("a thousand waiters, for several projectors, share one query", async () => {
  await using t = await setup();
  await t.add(range(1, 1000));
  for (const name of ["a", "b"]) unwrap(await runProjection(recorder({ name }), t.run));
  const { sql, seen } = counting(t.db, "progress");
  const destination = projectionStore(sql);
  const waits = range(1, 1000).map((n) => destination.waitFor(n % 2 ? "a" : "b", n, long));
  (await Promise.all(waits)).forEach(unwrap);
  assertEquals(seen.count, 1);
});

Deno.test("a halt fails the waits beyond it, and not those that it had passed", async () => {
  await using t = await setup();
  await t.add([1, 2]);
  const waiting = t.destination.waitFor("recorder", 2, long);
  const apply = ({ data }) => data.n === 2 && Promise.reject("no");
  unwrapErr(await runProjection(recorder({ apply }), t.run), "Application");
  const { halts: [halt] } = unwrapErr(await waiting, "Halted");
  assertEquals([halt.projector, halt.kind, halt.event.position], ["recorder", "Application", 2]);
  unwrap(await t.destination.waitFor("recorder", 1));
});

Deno.test("a wait outlasts a database that is away for a while", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t.db);
  const destination = projectionStore(t.db.connect({ backoff: () => 0 }, proxy));
  unwrap(await destination.ready());
  const waiting = destination.waitFor("recorder", 1, long);
  proxy.refuse();
  proxy.cut();
  await until(async () => {
    const result = await destination.waitFor("recorder", 1, { timeoutMs: 50 });
    return unwrapErr(result, "WaitTimedOut").cause?.kind === "Database";
  });
  await proxy.accept();
  await t.add([1]);
  unwrap(await runProjection(recorder(), t.run));
  unwrap(await waiting);
});

Deno.test("a signal cancels its own waits, through one listener that is then removed", async () => {
  await using t = await setup();
  const abort = new AbortController();
  const wait = () => t.destination.waitFor("recorder", 1, { ...long, signal: abort.signal });
  const [waits, other] = [range(1, 50).map(wait), t.destination.waitFor("recorder", 1, long)];
  assertEquals(getEventListeners(abort.signal, "abort").length, 1);
  abort.abort();
  for (const result of await Promise.all([...waits, wait()])) unwrapErr(result, "WaitCancelled");
  assertEquals(getEventListeners(abort.signal, "abort").length, 0);
  await t.add([1]);
  unwrap(await runProjection(recorder(), t.run));
  unwrap(await other);
});

Deno.test("a wait that cannot succeed says why", async () => {
  await using t = await setup();
  for (
    const given of [["", 1], [null, 1], ["a"], ["a", "1"], ["a", -1], ["a", 1, { timeoutMs: NaN }]]
  ) {
    unwrapErr(await t.destination.waitFor(...given), "Configuration");
  }
  unwrapErr(await projectionStore(t.sql, { schema: "none" }).waitFor("a", 1, long), "NotMigrated");
  await until(async () => {
    const result = await t.destination.waitFor("typo", 1, { timeoutMs: 50 });
    return unwrapErr(result, "WaitTimedOut").message.includes("check its name");
  });
});

for (const runtime of hasNode ? ["deno", "node"] : ["deno"]) {
  Deno.test(`${runtime} exits unaided after its waits and its supervisor have ended`, async () => {
    await using t = await setup();
    await t.add([1]);
    const file = new URL("./fixtures/wait_and_exit.ts", import.meta.url);
    await using script = await spawnScript(file, { runtime, args: [t.db.url] });
    await script.line("done");
    let code;
    script.exited.then((exit) => code = exit.code);
    await until(() => code !== undefined, "the script to exit");
    assert(code === 0, script.stderr);
  });
}
