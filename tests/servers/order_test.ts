import { assert, assertEquals } from "@std/assert";
import { open } from "../store/setup.ts";
import { testDatabase, until, unwrap, unwrapErr } from "../support/mod.ts";
import { added, range, subscribe, supervise, system } from "./setup.ts";

async function setup() {
  const db = await testDatabase();
  const t = system({ source: db.url, destination: db.url });
  await t.migrate();
  const dispose = () => t[Symbol.asyncDispose]().then(db[Symbol.asyncDispose]);
  return { ...t, [Symbol.asyncDispose]: dispose };
}

Deno.test("order and progress are exact across 10, 2^31 and 2^32, with a restart at each", async () => {
  await using t = await setup();
  let n = 0;
  for (const edge of [10, 2 ** 31, 2 ** 32]) {
    await t.from`select setval('tidemark.positions', ${edge - 3})`;
    await t.add([++n]);
    const late = await open(t.from);
    unwrap(await t.store.append(added([++n], "late"), { tx: late.tx }));
    assertEquals((await t.add([++n, ++n])).position, edge + 1);
    unwrapErr(await t.catchUp({ blockedTimeoutMs: 0 }), "SourceBlocked");
    assertEquals(await t.position(), edge - 2);
    await late.commit();
    assertEquals(unwrap(await t.catchUp({ maxEventsPerTransaction: 1 })).position, edge + 1);
    assertEquals(await t.effects(), range(1, n));

    await using listener = await subscribe(t.store);
    await listener.saved(edge + 1);
    assertEquals(listener.handled, range(n - 3, n));
  }
});

Deno.test("a batch run ends after a rollback and a jump of 1,000, and later events arrive", async () => {
  await using t = await setup();
  await using listener = await subscribe(t.store);
  await t.add([1]);
  const last = await open(t.from);
  unwrap(await t.store.append(added([99]), { tx: last.tx }));
  await last.rollback();
  await t.from`select setval('tidemark.positions', 1002)`;
  const ended = { kind: "CaughtUp", processed: 1, skipped: 0 };
  assertEquals(unwrap(await t.catchUp()), { ...ended, position: 1 });
  await t.add([2]);
  assertEquals(unwrap(await t.catchUp()), { ...ended, position: 1003 });
  assertEquals(await t.effects(), [1, 2]);
  await listener.got([1, 2]);
});

Deno.test("a write that is left open, and is no append, holds up no runner", async () => {
  await using t = await setup();
  await t.from`create table unrelated (n int)`;
  const other = await open(t.from);
  await other.tx`insert into unrelated values (1)`;
  await t.add([1, 2]);
  assertEquals(unwrap(await t.catchUp({ blockedTimeoutMs: 0 })).processed, 2);
  await using _runner = supervise(t.run);
  await t.add([3]);
  await t.projected([1, 2, 3]);
  await other.rollback();
});

Deno.test("an append that took its transaction id first, and commits first, hides no other", async () => {
  await using t = await setup();
  const [a, b] = [await open(t.from), await open(t.from)];
  await a.tx`select pg_current_xact_id()`;
  unwrap(await t.store.append(added([1], "b"), { tx: b.tx }));
  unwrap(await t.store.append(added([2], "a"), { tx: a.tx }));
  await a.commit();
  unwrapErr(await t.catchUp({ blockedTimeoutMs: 0 }), "SourceBlocked");
  await b.commit();
  unwrap(await t.catchUp());
  assertEquals(await t.effects(), [1, 2]);
});

Deno.test("an append open past every time-out is delivered once, and no writer waited", async () => {
  await using t = await setup();
  const slow = await open(t.from);
  unwrap(await t.store.append(added([1], "slow"), { tx: slow.tx }));
  await t.add([2]);
  const { blocker } = unwrapErr(await t.catchUp({ blockedTimeoutMs: 50 }), "SourceBlocked");
  assertEquals(blocker.pid, (await slow.tx`select pg_backend_pid() as pid`)[0].pid);

  await using runner = supervise(t.run, { leadershipTimeoutMs: 200 });
  await using listener = await subscribe(t.store, { silenceTimeoutMs: 200, maxBatchMs: 50 });
  await runner.leads();
  const { ageMs } = unwrap(await t.run.source.blocker());
  await until(async () => unwrap(await t.run.source.blocker()).ageMs > ageMs + 600);
  await t.add([3]);
  assertEquals([await t.effects(), listener.handled], [[], []]);
  await slow.commit();
  await t.projected([1, 2, 3]);
  await listener.got([1, 2, 3]);
  assert(!runner.notices.some(({ kind }) => kind === "Halted"));
});
