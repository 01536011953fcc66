import { assert, assertEquals, assertRejects, assertStringIncludes } from "@std/assert";
import { err } from "neverthrow";
import postgres from "postgres";
import * as v from "valibot";
import type { Notice } from "../../src/core/observer.ts";
import { lender } from "../../src/projection/lender.ts";
import { eventStore } from "../../src/store/event_store.ts";
import { unwrap, unwrapErr } from "../support/mod.ts";
import { drain, open, range, setup, write } from "./setup.ts";

Deno.test("an append stores its writes in the caller's order, and gives what it stored", async () => {
  await using t = await setup();
  const writes = [write("b", 0, 1, 2), write("a", 0, 3), write("b", 2, 4), write("__proto__", 0)];
  const appended = unwrap(await t.store.append(writes));
  const { events, data } = await drain(t.source);
  assertEquals(data, [1, 2, 3, 4]);
  assertEquals(events.map((e) => `${e.stream}${e.version}`), ["b1", "b2", "a1", "b3"]);
  assertEquals(appended, {
    position: events[3].position,
    versions: { b: 3, a: 1, ["__proto__"]: 0 },
    ids: events.map(({ id }) => id),
  });
  assert(appended.ids.every((id) => /^[\da-f-]{14}7[\da-f]{3}-[89ab]/.test(id)));
  assertEquals(unwrap(await t.store.append([])), { position: 0, versions: {}, ids: [] });
});

Deno.test("a wrong expectation is a conflict, and nothing is written", async () => {
  await using t = await setup();
  unwrap(await t.store.append(write("a", 0, 1)));
  const cases = [["a", 5, 1], ["a", 0, 1], ["none", 5, 0], ["none", "exists", 0]] as const;
  for (const [stream, expected, actual] of cases) {
    for (const wrong of [write(stream, expected, 2), write(stream, expected)]) {
      for (const writes of [wrong, [write("other", "any", 3), wrong]]) {
        const error = unwrapErr(await t.store.append(writes), "VersionConflict");
        assertEquals([error.stream, error.expected, error.actual], [stream, expected, actual]);
      }
    }
  }
  unwrap(await t.store.append([write("a", "exists", 4), write("none", 0, 5)]));
  assertEquals((await drain(t.source)).data, [1, 4, 5]);
});

Deno.test("the same ids give the first result again, and other uses of them are refused", async () => {
  let stamps = 0;
  await using t = await setup({ observer: { stamp: () => ({ trace: stamps++ }) } });
  const event = (data: unknown) => ({ id: crypto.randomUUID().toUpperCase(), type: "t", data });
  const [x, y] = [event({ a: 1, b: "\0" }), event(2)];
  unwrap(await t.store.append(write("checked", 0, 0)));
  const writes = [{ stream: "s", expect: 0, events: [x, y] }, write("checked", "any")];
  const first = unwrap(await t.store.append(writes));
  unwrap(await t.store.append([write("s", 2, 3), write("checked", 1, 4)]));
  assertEquals(unwrap(await t.store.append(writes)), first);
  const reordered = { ...x, data: { b: "\0", a: 1 } };
  assertEquals(
    unwrap(await t.store.append([{ ...writes[0], events: [reordered, y] }, writes[1]])),
    first,
  );
  const misuses = [[{ ...x, data: 9 }, y], [{ ...x, type: "u" }, y], [y, x], [x, event(5)]];
  for (const events of misuses) {
    unwrapErr(await t.store.append({ stream: "s", expect: "any", events }), "EventIdReused");
  }
  const elsewhere = await t.store.append({ stream: "z", expect: 0, events: [y] });
  assertEquals(unwrapErr(elsewhere, "EventIdReused").id, y.id.toLowerCase());
  assertEquals((await drain(t.source)).events.length, 5);
});

Deno.test("a conflict leaves the caller's transaction usable, on a pool of one", async () => {
  await using t = await setup({ client: { max: 1 } });
  const store = eventStore(t.sql);
  const { tx, commit } = await open(t.sql);
  await tx`set local lock_timeout = '77s'`;
  unwrap(await store.append(write("a", 0, 1), { tx }));
  unwrapErr(await store.append(write("a", 0, 2), { tx }), "VersionConflict");
  unwrap(await store.append(write("a", 1, 3), { tx }));
  assertEquals(unwrap(await store.readStream("a", { tx })).version, 2);
  assertEquals((await tx`show lock_timeout`)[0].lock_timeout, "77s");
  await commit();
  const second = await open(t.sql);
  unwrap(await store.append(write("a", 2, 4), { tx: second.tx }));
  await second.rollback();
  assertEquals((await drain(t.source)).data, [1, 3]);
});

Deno.test("an append makes its commit durable, and leaves the session as it was", async () => {
  await using t = await setup({ settings: { synchronous_commit: "off" }, client: { max: 1 } });
  await t.sql.unsafe(`
    create table seen (setting text);
    create function note() returns trigger language plpgsql as $$ begin
      insert into seen values (current_setting('synchronous_commit')); return null; end $$;
    create constraint trigger at_commit after insert on tidemark.events initially deferred
      for each row execute function note()`);
  unwrap(await t.store.append(write("a", 0, 1)));
  assertEquals([...await t.sql`select *, current_setting('synchronous_commit') from seen`], [
    { setting: "on", current_setting: "off" },
  ]);
});

Deno.test("a client is refused as tx", async () => {
  await using t = await setup();
  using reserved = await t.sql.reserve();
  for (const options of [{ tx: t.sql }, { tx: reserved }, { tx: null }, t.sql]) {
    unwrapErr(await t.store.append(write("a", 0, 1), options as never), "Configuration");
  }
  assertEquals((await drain(t.source)).data, []);
});

Deno.test("store.transaction commits on a value, and rolls back on an Err or a throw", async () => {
  await using t = await setup();
  await t.sql`create table notes (n int primary key)`;
  const run = (n: number, end: (tx: postgres.ISql) => unknown) =>
    t.store.transaction(async (tx) => {
      await tx`insert into notes values (${n})`;
      unwrap(await tx.savepoint((tx) => t.store.append(write("a", "any", n), { tx })));
      return await end(tx);
    });
  assertEquals(unwrap(await run(1, () => "done")), "done");
  assertEquals(unwrapErr(await run(2, () => err("no"))), "no" as never);
  const boom = new Error("boom");
  assertEquals(
    unwrapErr(await run(3, () => Promise.reject(boom)), "TransactionAborted").cause,
    boom,
  );
  assertEquals(unwrapErr(await run(4, (tx) => tx`select 1 / 0`), "Database").code, "22012");
  unwrapErr(await run(5, (tx) => tx`select 1 / 0`.catch(() => {})), "TransactionAborted");
  const unsendable = (tx: postgres.ISql) => void tx`select ${undefined as never}`.catch(() => {});
  unwrapErr(await run(6, unsendable), "TransactionAborted");
  assertEquals([...await t.sql`select n from notes`], [{ n: 1 }]);
  assertEquals((await drain(t.source)).data, [1]);
});

Deno.test("store.transaction runs an array of queries before it commits, as sql.begin does", async () => {
  await using t = await setup();
  await t.sql`create table notes (n int primary key)`;
  const run = (n: number, expect: number) =>
    t.store.transaction((tx) => [
      tx`insert into notes values (${n}) returning n`,
      t.store.append(write("a", expect, n), { tx }),
    ]);
  assertEquals(unwrap(await run(1, 0))[0][0], { n: 1 });
  unwrapErr(await run(2, 0), "VersionConflict");
  unwrapErr(await run(1, 1), "Database");
  assertEquals([...await t.sql`select n from notes`], [{ n: 1 }]);
  assertEquals((await drain(t.source)).data, [1]);
});

Deno.test("a transaction is refused in the place of a read's options", async () => {
  await using t = await setup();
  const read = await t.store.transaction((tx) => t.store.readStream("a", tx as never));
  unwrapErr(read, "Configuration");
});

Deno.test("awkward data and names come back equal on any client configuration", async () => {
  const client = {
    transform: { ...postgres.camel, undefined: null },
    types: { bigint: postgres.BigInt },
    prepare: false,
  };
  await using t = await setup({ client, settings: { standard_conforming_strings: "off" } });
  const data = [
    ...["007", "\0", "\ud83d", "\x1e", "\\u0000", "", null, -0, 1e21, [[]]],
    { user_id: 1, userId: 2, ["__proto__"]: { a: 1 } },
  ];
  const name = ' {"a",NULL}\\\x1e😀 ';
  const metadata = { trace_id: "\0" };
  const events = data.map((data, i) => ({ type: name, data, ...i % 2 && { metadata } }));
  unwrap(await t.store.append([{ stream: name, expect: 0, events }, write("NULL", 0, 1)]));
  const read = unwrap(await t.store.readStream(name)).events;
  assertEquals(read.map((e) => e.data), data);
  assertEquals(read.map((e) => e.metadata), data.map((_, i) => i % 2 ? metadata : {}));
  assertEquals(unwrap(await t.store.readAll({ types: [name] })).events, read);
});

Deno.test("an event that is not JSON or breaks its schema is refused with its path", async () => {
  await using t = await setup({ events: { noted: v.object({ n: v.unknown() }) } });
  for (const [data, path] of [[{ n: [NaN] }, ".n[0]"], [{ n: new Map() }, ".n"], [{}, ".n"]]) {
    const error = unwrapErr(await t.store.append(write("a", 0, { n: 1 }, data)), "InvalidEvent");
    assertEquals(error.path, `events[1].data${path}`);
  }
  assertEquals((await drain(t.source)).data, []);
});

Deno.test("20,000 events, 10,000 streams or 8 MiB are stored atomically and in order", async () => {
  await using t = await setup();
  unwrap(await t.store.append(write("long", 0, ...range(20_000))));
  const wide = range(10_000).map((n) => write(`s${n * 7919 % 10_000}`, 0, 20_000 + n));
  unwrapErr(await t.store.append([...wide, write("long", 1)]), "VersionConflict");
  unwrap(await t.store.append(wide));
  assertEquals((await drain(t.source)).data, range(30_000));
  assertEquals(unwrap(await t.store.readStream("long")).events.map((e) => e.data), range(20_000));
  const [name, large] = ["😀".repeat(255), "x".repeat(8 * 1024 * 1024 - 2)];
  unwrap(await t.store.append(write(name, 0, large)));
  assert(unwrap(await t.store.readStream(name)).events[0].data === large);
});

Deno.test("30,000 single appends fit in one transaction", async () => {
  await using t = await setup();
  unwrap(
    await t.store.transaction(async (tx) => {
      for (let from = 0; from < 30_000; from += 100) {
        const appends = range(100).map((n) => t.store.append(write("a", from + n, n), { tx }));
        (await Promise.all(appends)).forEach(unwrap);
      }
    }),
  );
  assertEquals(unwrap(await t.store.readStream("a", { limit: 0 })).version, 30_000);
});

Deno.test("stored events cannot be changed, and none can be slipped in", async () => {
  await using t = await setup();
  unwrap(await t.store.append(write("a", 0, 1)));
  for (
    const text of [
      "update tidemark.events set type = 'x'",
      "delete from tidemark.events",
      "truncate tidemark.events",
      "insert into tidemark.events values (9, 9, now(), gen_random_uuid(), 1, 's', 't', '1')",
    ]
  ) await assertRejects(() => t.sql.unsafe(text), Error, "only by append()");
  assertEquals((await drain(t.source)).data, [1]);
});

Deno.test("the SQL function appends as the library does", async () => {
  await using t = await setup();
  const append = async (writes: unknown) =>
    (await t.sql`select tidemark.append(${JSON.stringify(writes)}::text::json)`)[0].append;
  const data = ["\0\ud83d", "\\u0000", "\\/u", null];
  const writes = [write("b\n\x01", 0, ...data), write("a", "any", 1), write("b\n\x01", 4, 2)];
  const { ids, ...first } = await append(writes);
  assertEquals(first, { position: 6, versions: { a: 1, "b\n\x01": 5 } });
  const stored = await drain(t.source);
  assertEquals([stored.data, stored.events.map(({ id }) => id)], [[...data, 1, 2], ids]);

  const events = [{ id: crypto.randomUUID(), type: "t", data: 1, metadata: { by: "go" } }];
  const own = unwrap(await t.store.append({ stream: "c", expect: 0, events }));
  assertEquals(await append({ stream: "c", expect: 0, events }), own);
  const failure = (writes: unknown) => append(writes).then(() => assert(false), (error) => error);
  assertEquals((await failure({ stream: "d", expect: 0, events })).code, "TM410");
  const conflict = await failure(write("a", 5, 1));
  assertEquals(
    [conflict.code, JSON.parse(conflict.detail)],
    ["TM409", { stream: "a", expected: 5, actual: 1 }],
  );
  const one = (event: object) => ({ stream: "a", expect: "any", events: [event] });
  for (
    const bad of [
      ...[null, write("", 0), write("a", -1), { stream: "a", events: [] }, {
        stream: "a",
        expect: 0,
      }],
      ...[one({ type: "t" }), one({ data: 1 }), one({ type: "t", data: 1, metadata: [] })],
    ]
  ) assertEquals((await failure(bad)).code, "22023");
});

Deno.test("an observer hears of appends and stamps them, and cannot fail them", async () => {
  const notices: Notice[] = [];
  let stamp: () => Record<string, unknown> = () => ({ trace: "t", by: "observer" });
  const notify = (notice: Notice) => (notices.push(notice), assert(false));
  await using t = await setup({ observer: { notify, stamp: () => stamp() } });
  const events = [{ type: "t", data: 1, metadata: { by: "caller" } }];
  unwrap(await t.store.append({ stream: "a", expect: 0, events }));
  stamp = () => ({ bad: 1n });
  unwrap(await t.store.append([write("a", 1, 2, 3), write("b", 0)]));
  const conflict = unwrapErr(await t.store.append(write("a", 0, 4)));
  assertStringIncludes(conflict.message, "is at version 3");
  assertEquals(
    unwrap(await t.store.readStream("a")).events.map(({ metadata }) => metadata),
    [{ trace: "t", by: "caller" }, {}, {}],
  );
  assertEquals(notices.map((notice) => ({ ...notice, durationMs: 0 })), [
    { kind: "Appended", schema: "tidemark", streams: 1, events: 1, durationMs: 0 },
    { kind: "Appended", schema: "tidemark", streams: 2, events: 2, durationMs: 0 },
    { kind: "AppendFailed", schema: "tidemark", error: conflict, durationMs: 0 },
  ]);
});

Deno.test("an append works on the transaction that is lent to a projector", async () => {
  await using t = await setup({ client: { max: 1 } });
  const store = eventStore(t.sql);
  await t.sql.begin(async (raw) => {
    const { lend } = lender(raw, t.sql.options);
    unwrap(
      await lend(async (tx) => {
        unwrapErr(await store.append(write("a", 1, 0), { tx }), "VersionConflict");
        return await store.append(write("a", 0, 1), { tx });
      }),
    );
  });
  assertEquals((await drain(t.source)).data, [1]);
});
