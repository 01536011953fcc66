import { assert, assertEquals } from "@std/assert";
import { eventStore } from "../../src/store/event_store.ts";
import { unwrap, unwrapErr } from "../support/mod.ts";
import { drain, open, range, setup, someoneWaits, write } from "./setup.ts";

for (const isolation of ["read committed", "repeatable read", "serializable"]) {
  const settings = { default_transaction_isolation: isolation };

  Deno.test(`of 20 appends with one expected version, one wins (${isolation})`, async () => {
    await using t = await setup({ settings, client: { max: 20 } });
    const stores = range(20).map(() => eventStore(t.sql));
    for (
      const [stream, racers] of Object.entries({
        apart: stores,
        shared: stores.map(() => t.store),
      })
    ) {
      for (const [expect, winners] of [[0, 1], [1, 1], ["any", 20]] as const) {
        const results = await Promise.all(racers.map((s) => s.append(write(stream, expect, 0))));
        const losers = results.filter((result) => result.isErr());
        assertEquals(losers.length, 20 - winners);
        losers.forEach((result) => unwrapErr(result, "VersionConflict"));
      }
      const { events } = await drain(t.source, undefined, { streams: { prefix: stream } });
      assertEquals(events.map(({ version }) => version - 1), range(22));
    }
    assertEquals((await t.sql`show transaction_isolation`)[0].transaction_isolation, isolation);
  });

  Deno.test(`a checked stream that changes meanwhile is a conflict (${isolation})`, async () => {
    await using t = await setup({ settings });
    const other = await open(t.connect());
    unwrap(await t.store.append(write("checked", 0, 1), { tx: other.tx }));
    const pending = t.store.append([write("a", 0, 2), write("checked", 0)]);
    await someoneWaits(t.sql);
    await other.commit();
    assertEquals(unwrapErr(await pending, "VersionConflict").stream, "checked");
    assertEquals((await drain(t.source)).data, [1]);
  });
}

Deno.test("a stale check in a caller's stricter transaction is a serialization failure", async () => {
  await using t = await setup();
  for (const version of [0, 1]) {
    const { tx, rollback } = await open(t.sql, "isolation level repeatable read");
    await tx`select 1`;
    unwrap(await t.store.append(write("checked", version, 1)));
    const stale = await t.store.append([write("a", 0, 2), write("checked", version)], { tx });
    unwrapErr(stale, "SerializationFailure");
    await rollback();
  }
});

Deno.test("appends that name the same streams in opposite orders do not deadlock", async () => {
  await using t = await setup();
  const writes = range(200).map((n) => write(`s${n}`, "any", n));
  // In a transaction of the caller's a deadlock would show, where the store's own would be retried.
  const results = await Promise.all(
    range(16).map((n) =>
      t.store.transaction((tx) => t.store.append(n % 2 ? writes : writes.toReversed(), { tx }))
    ),
  );
  results.forEach(unwrap);
});

for (const max of [2, 10]) {
  Deno.test(`a held stream times out, and holds up no other (pool of ${max})`, async () => {
    await using t = await setup({ client: { max } });
    const [hasty, patient] = [100, 600_000].map((ms) => eventStore(t.sql, { lockTimeoutMs: ms }));
    const { tx, commit } = await open(t.sql);
    unwrap(await t.store.append(range(12).map((n) => write(`held${n}`, 0, n)), { tx }));
    const error = unwrapErr(await hasty.append(write("held0", "any", 0)), "StreamLocked");
    assertEquals(error.streams, ["held0"]);
    const queued = await Promise.all(range(5).map(() => hasty.append(write("held0", 1, 0))));
    queued.forEach((result) => unwrapErr(result, "StreamLocked"));
    unwrapErr(
      await hasty.transaction((tx) => hasty.append(write("held0", "any", 0), { tx })),
      "StreamLocked",
    );

    const pairs = range(24).map((n) => ({
      held: patient.append(write(`held${n % 12}`, "any", n)),
      free: patient.append(write(`free${n}`, 0, n)),
    }));
    for (const { free } of pairs) unwrap(await free);
    unwrap(await patient.append(write("later", 0, 0)));
    await commit();
    for (const { held } of pairs) unwrap(await held);
    assertEquals((await drain(t.source)).events.length, 12 + 48 + 1);
  });
}

Deno.test("concurrent appends share transactions, and each gets its own result", async () => {
  await using t = await setup();
  const stream = (n: number) => n % 3 ? `s${n}` : "hot";
  const results = await Promise.all(
    range(90).map((n) => t.store.append(write(stream(n), n % 5 ? "any" : 999, n, n))),
  );
  const { events } = await drain(t.source);
  results.forEach((result, n) => {
    const own = events.filter(({ data }) => data === `${n}`);
    if (n % 5 === 0) return assertEquals([unwrapErr(result).kind, own], ["VersionConflict", []]);
    assertEquals(unwrap(result), {
      position: own[1].position,
      versions: { [stream(n)]: own[1].version },
      ids: own.map(({ id }) => id),
    });
  });
  const hot = events.filter(({ stream }) => stream === "hot");
  assertEquals(hot.map(({ version }) => version - 1), range(48));
  const [{ commits }] = await t.sql`select count(distinct xmin::text)::int as commits
    from tidemark.events`;
  assert(commits < 20, `${commits} commits`);
});

Deno.test("one append's repeat, reused id or server error does not touch its group", async () => {
  await using t = await setup();
  await t.sql.unsafe(`
    create function veto() returns trigger language plpgsql as $$ begin raise 'no'; end $$;
    create trigger veto before insert on tidemark.events for each row
      when (new.stream = 'vetoed') execute function veto()`);
  const withId = (stream: string, id: string) => (
    { stream, expect: 0, events: [{ id, type: "t", data: 1 }] }
  );
  const [old, fresh] = [crypto.randomUUID(), crypto.randomUUID()];
  const first = unwrap(await t.store.append(withId("old", old)));
  const grouped = async (...writes: ReturnType<typeof write>[]) => {
    const all = [write("x", "any", 0), write("y", "any", 0), ...writes, write("z", "any", 0)];
    const results = await Promise.all(all.map((each) => t.store.append(each)));
    [...results.splice(0, 2), results.pop()!].forEach(unwrap);
    return results;
  };
  const [repeat, reuse] = await grouped(withId("old", old), withId("other", old));
  assertEquals(unwrap(repeat), first);
  unwrapErr(reuse, "EventIdReused");
  const twins = await grouped(withId("p", fresh), withId("q", fresh));
  assertEquals(twins.map((r) => r.isOk() ? "Ok" : r.error.kind).sort(), ["EventIdReused", "Ok"]);
  unwrapErr((await grouped(write("vetoed", 0, 1)))[0], "Database");
});

Deno.test("a consumer that polls among concurrent writers gets every event once", async () => {
  await using t = await setup();
  let writing = true;
  const writers = Promise.all(
    range(8).map(async (writer) => {
      const store = eventStore(t.sql);
      for (const n of range(40)) {
        await store.transaction(async (tx) => {
          unwrap(await store.append(write(`s${(writer + n) % 12}`, "any", n), { tx }));
          await tx`select pg_sleep(${n * writer % 3 / 1000})`;
          if (n % 10 === 0) throw new Error("rolled back");
        });
      }
    }),
  ).finally(() => writing = false);
  let seen = await drain(t.source);
  const ids = seen.events.map(({ id }) => id);
  for (let last = false; !last;) {
    last = !writing;
    seen = await drain(t.source, seen.end);
    ids.push(...seen.events.map(({ id }) => id));
  }
  await writers;
  assertEquals(ids.length, 8 * 36);
  assertEquals(ids, (await drain(t.source)).events.map(({ id }) => id));
});
