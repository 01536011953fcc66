import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { runProjection } from "@tidemark/postgres";
import { spawnScript } from "../../tools/faults/mod.ts";
import { gate, until, unwrap, unwrapErr } from "../support/mod.ts";
import { added, range, record, recorder, setup } from "./setup.ts";

const NEVER = 3_600_000;

function watching(source, onCall) {
  const watched = (name) => (...args) => (onCall(name, ...args), source[name](...args));
  return {
    ...source,
    ...Object.fromEntries(["storeId", "horizon", "read"].map((n) => [n, watched(n)])),
  };
}

Deno.test("a batch run ends at its high-water mark under constant writes", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  const apply = async (event, { tx }) => (await t.add([0]), record(tx, event));
  assertEquals(unwrap(await runProjection(recorder({ apply }), t.run)).position, 3);
  assertEquals(await t.effects(), [1, 2, 3]);
});

Deno.test("a batch run behind an open append names it, and ends once it rolls back", async () => {
  await using t = await setup();
  await t.add([1]);
  using open = gate();
  let pid;
  const holder = t.sql.begin(async (tx) => {
    [{ pid }] = await tx`select pg_backend_pid() as pid`;
    unwrap(await t.store.append(added([0], "held"), { tx }));
    await open.wait();
    await tx.rollback();
  });
  await open.reached;
  await t.add([2]);
  const blocked = await runProjection(recorder(), { ...t.run, blockedTimeoutMs: 20 });
  assertStringIncludes(unwrapErr(blocked, "SourceBlocked").message, `backend ${pid}`);
  assertEquals(await t.effects(), [1]);

  let looks = 0;
  const source = watching(
    t.run.source,
    (name) => name === "horizon" && ++looks === 2 && open.open(),
  );
  unwrap(await runProjection(recorder(), { ...t.run, source, pollIntervalMs: NEVER }));
  await holder;
  assertEquals(await t.effects(), [1, 2]);
});

Deno.test("a continuous run is woken by appends, and ends when aborted", async () => {
  await using t = await setup();
  const stop = new AbortController();
  const options = { ...t.run, mode: "continuous", pollIntervalMs: NEVER, signal: stop.signal };
  const live = runProjection(recorder(), options);
  for (const n of range(1, 5)) {
    if (n % 2) await t.add([n]);
    else await t.sql.begin((tx) => t.store.append(added([n]), { tx }));
    await until(async () => await t.position() === n);
  }
  stop.abort();
  assertEquals(unwrap(await live), { kind: "Cancelled", position: 5, processed: 5, skipped: 0 });
});

Deno.test("an abort lets the running apply, its commit and its action finish", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  const stop = new AbortController();
  const fired = [];
  const apply = async (event, { tx, afterCommit }) => {
    if (event.data.n === 2) stop.abort();
    await record(tx, event);
    afterCommit(() => fired.push(event.data.n));
  };
  const outcome = unwrap(
    await runProjection(recorder({ apply }), { ...t.run, signal: stop.signal }),
  );
  assertEquals([outcome.kind, await t.effects(), fired], ["Cancelled", [1, 2], [1, 2]]);
});

Deno.test("an abort ends a back-off", async () => {
  await using t = await setup();
  await t.add([1]);
  const stop = new AbortController();
  const failing = recorder({ apply: () => Promise.reject("no"), onError: () => "Retry" });
  const outcome = await runProjection(failing, {
    ...t.run,
    retry: { initialDelayMs: NEVER, maxDelayMs: NEVER },
    signal: stop.signal,
    observer: { notify: ({ kind }) => kind === "Retrying" && setTimeout(() => stop.abort()) },
  });
  assertEquals(unwrap(outcome).kind, "Cancelled");
});

Deno.test("an abort at any point of start-up keeps progress, and leaves no lock", async () => {
  await using t = await setup();
  await t.add(range(1, 50));
  unwrap(await runProjection(recorder(), t.run));
  for (const point of ["before", "Leadership", "storeId", "horizon", "read"]) {
    const stop = new AbortController();
    const reach = (name) => name === point && stop.abort();
    reach("before");
    const outcome = await runProjection(recorder(), {
      ...t.run,
      source: watching(t.run.source, reach),
      observer: { notify: ({ kind }) => reach(kind) },
      mode: "continuous",
      signal: stop.signal,
    });
    assertEquals(unwrap(outcome), { kind: "Cancelled", position: 50, processed: 0, skipped: 0 });
    assertEquals([await t.position(), await t.leaderPid()], [50, undefined]);
  }
});

Deno.test("progress moves past 100,000 unselected events, which are not scanned again", async () => {
  await using t = await setup();
  await t.add([1], "mine");
  const { position } = await t.add(Array(100_000).fill(0), "other");
  const mine = recorder({ selection: { id: "mine", streams: { prefix: "mine" } } });
  assertEquals(unwrap(await runProjection(mine, t.run)).position, position);
  const starts = [];
  const source = watching(
    t.run.source,
    (name, r) => name === "read" && starts.push(r.after.position),
  );
  unwrap(await runProjection(mine, { ...t.run, source }));
  assertEquals([starts, await t.effects()], [[position], [1]]);
});

Deno.test("events share a transaction unless maxEventsPerTransaction is 1", async () => {
  await using t = await setup();
  await t.add(range(1, 20));
  const transactions = async (name, options) => {
    await t.sql`truncate effects`;
    unwrap(await runProjection(recorder({ name }), { ...t.run, ...options }));
    return (await t.sql`select distinct xmin::text from effects`).length;
  };
  assert(await transactions("shared") < 20);
  assertEquals(await transactions("alone", { maxEventsPerTransaction: 1 }), 20);
});

Deno.test("an observer that throws or rejects changes nothing", async () => {
  await using t = await setup();
  await t.add([1, 2]);
  const observer = {
    notify: () => Promise.reject(new Error("notify")),
    around(_consumer, event, run) {
      if (event.data.n === 1) return Promise.all([run(), run(), Promise.reject(new Error("late"))]);
      throw new Error("around");
    },
  };
  unwrap(await runProjection(recorder(), { ...t.run, observer }));
  assertEquals(await t.effects(), [1, 2]);
});

Deno.test("500 events of 1 MB pass under a 256 MB heap, and the process exits unaided", async () => {
  await using t = await setup();
  const data = { n: 1, text: "x".repeat(1_000_000) };
  for (const _ of range(1, 25)) {
    const events = Array(20).fill({ type: "added", data });
    unwrap(await t.store.append({ stream: "big", expect: "any", events }));
  }
  await using script = await spawnScript(new URL("./fixtures/count_bytes.ts", import.meta.url), {
    args: [t.db.url],
    heapMb: 256,
  });
  assertEquals([(await script.exited).code, script.lines], [0, ["500000000"]], script.stderr);
});
