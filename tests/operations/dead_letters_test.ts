import { assert, assertEquals } from "@std/assert";
import * as v from "valibot";
import { projectionStore, resetProjection, runProjection } from "@tidemark/postgres";
import { startProxy } from "../../tools/faults/mod.ts";
import { gate, until, unwrap, unwrapErr } from "../support/mod.ts";
import { range, record, recorder, setup, summers, supervisor } from "./setup.ts";

const skipping = (overrides = {}) =>
  recorder({ apply: () => Promise.reject("no"), onError: () => "Skip", ...overrides });

/** A database in which the recorder has skipped all of these events. */
async function skipped(ns, overrides = {}) {
  const t = await setup();
  await t.add(ns);
  unwrap(await runProjection(skipping(overrides), t.run));
  const list = async (query?) => unwrap(await t.destination.listDeadLetters("recorder", query));
  return {
    ...t,
    list,
    left: async () => (await list()).letters.map(({ event }) => event.position),
  };
}

const blocked = (t) =>
  until(() =>
    t.sql`select from pg_stat_activity
          where datname = current_database() and wait_event_type = 'Lock'`
  );

Deno.test("dead letters are listed in pages, with their events and errors", async () => {
  await using t = await skipped([1, 2, 3, 4]);
  const first = await t.list({ limit: 2 });
  const second = await t.list({ limit: 2, after: first.next });
  assertEquals([first.next, second.next], [2, null]);
  const letters = [...first.letters, ...second.letters];
  assertEquals(letters.map(({ event }) => event), unwrap(await t.store.readStream("s")).events);
  assert(letters.every(({ error, attempts }) => error.endsWith(": no.") && attempts === 1));
  unwrapErr(await t.destination.listDeadLetters("recorder", { limit: 1001 }), "Configuration");

  await t.sql`update tidemark.dead_letters set data = to_json(repeat('x', 1500000))`;
  assertEquals((await t.list()).next, 2);
});

Deno.test("discarding takes only the letters that are named, and a reset takes all", async () => {
  await using t = await skipped([1, 2, 3]);
  unwrap(await runProjection(skipping({ name: "other" }), t.run));
  const discard = (which, name = "recorder") => t.destination.discardDeadLetters(name, which);
  for (const which of [undefined, 1, ["1"], [1.5]]) {
    unwrapErr(await discard(which), "Configuration");
  }
  assertEquals([unwrap(await discard([])), unwrap(await discard([2, 9]))], [0, 1]);
  assertEquals(unwrap(await discard("all", "other")), 3);
  assertEquals(await t.left(), [1, 3]);
  unwrap(await resetProjection(recorder(), t.run));
  assertEquals(await t.left(), []);
});

for (const [kind, summer] of Object.entries(summers)) {
  Deno.test(`a redrive applies once what now succeeds, and keeps the rest (${kind})`, async () => {
    await using t = await setup();
    const projector = summer({ onError: () => "Skip", lanes: { count: 2 } });
    await using _running = supervisor([projector], t.run);
    await t.through("sums", [1, 2_000_000, 9_000_000]);
    await t.sql`alter table sums drop constraint sums_total_check,
      add constraint roomier check (total < 5000000)`;
    const redrive = async () => unwrap(await t.destination.redriveDeadLetters(projector, "all"));
    assertEquals(await redrive(), { redriven: 1, failed: 1 });
    assertEquals(await redrive(), { redriven: 0, failed: 1 });
    await t.through("sums", [1]);
    assertEquals(await t.total(), 2_000_002);
    const { letters: [letter] } = unwrap(await t.destination.listDeadLetters(projector));
    assertEquals([letter.event.position, letter.attempts], [3, 3]);
    assert(letter.error.includes("roomier"), letter.error);
  });
}

Deno.test("concurrent redrives apply each letter, and run its after-commit action, once", async () => {
  await using t = await skipped(range(1, 20));
  const fired = [];
  const fixed = recorder({
    apply: (event, { tx, afterCommit }) => (afterCommit(() => fired.push(1)), record(tx, event)),
  });
  const results = await Promise.all(
    range(1, 3).map(() => t.destination.redriveDeadLetters(fixed, "all")),
  );
  assertEquals(results.reduce((sum, result) => sum + unwrap(result).redriven, 0), 20);
  assertEquals([await t.effects(), fired.length, await t.left()], [range(1, 20), 20, []]);
});

Deno.test("a redrive waits for the running projector's transaction", async () => {
  await using t = await skipped([1]);
  const slow = gate();
  const apply = async (event, { tx }) => {
    if (event.data.n === 2) await slow.wait();
    await record(tx, event);
  };
  await using _running = supervisor([recorder({ apply })], t.run);
  using _ = slow;
  await t.add([2]);
  await slow.reached;
  const redriving = t.destination.redriveDeadLetters(recorder({ apply }), [1]);
  await Promise.race([blocked(t), redriving]);
  slow.open();
  unwrap(await redriving);
  assertEquals(await t.effects(), [2, 1]);
});

Deno.test("a redrive that waited for a reset applies nothing", async () => {
  await using t = await skipped([1]);
  let redriving;
  const reset = async () => {
    redriving = t.destination.redriveDeadLetters(recorder(), "all");
    await blocked(t);
  };
  unwrap(await resetProjection(recorder({ reset }), t.run));
  assertEquals([unwrap(await redriving), await t.effects()], [{ redriven: 0, failed: 0 }, []]);
});

Deno.test("a redrive whose commit goes unanswered is safe to repeat", async () => {
  await using t = await skipped([1, 2]);
  await using proxy = await startProxy(t.db);
  const destination = projectionStore(t.db.connect({}, proxy));
  proxy.dropReply();
  unwrapErr(await destination.redriveDeadLetters(recorder(), "all"), "CommitIndeterminate");
  assertEquals(unwrap(await destination.redriveDeadLetters(recorder(), "all")).redriven, 1);
  assertEquals(await t.effects(), [1, 2]);
});

Deno.test("a redrive is refused for another definition, and during a rebuild", async () => {
  await using t = await skipped([1]);
  const redrive = (overrides?) => t.destination.redriveDeadLetters(recorder(overrides), "all");
  const narrower = { id: "all", streams: { prefix: "x" } };
  unwrapErr(await redrive({ revision: 2 }), "DefinitionMismatch");
  unwrapErr(await redrive({ selection: { id: "new" } }), "SelectionIdentityMismatch");
  unwrapErr(await redrive({ selection: narrower }), "SelectionIdentityMismatch");
  await t.beginRebuild("recorder");
  unwrapErr(await redrive(), "RebuildUnderWay");
  assertEquals([await t.effects(), await t.left()], [[], [1]]);
});

Deno.test("a letter that no longer decodes stays, and a signal ends a redrive between letters", async () => {
  await using t = await skipped([1, 2, 3]);
  const abort = new AbortController();
  const picky = recorder({
    events: { added: v.object({ n: v.pipe(v.number(), v.minValue(2)) }) },
    apply: (event, { tx }) => (abort.abort(), record(tx, event)),
  });
  const done = await t.destination.redriveDeadLetters(picky, "all", { signal: abort.signal });
  assertEquals([unwrap(done), await t.left()], [{ redriven: 1, failed: 1 }, [1, 3]]);
  assert((await t.list()).letters[0].error.startsWith("Cannot decode"));
});
