import { assert, assertEquals } from "@std/assert";
import fc from "fast-check";
import { type Filter, filterProblem, matcher } from "../../src/core/selection.ts";
import { type Page, type PageRequest, type Source, START } from "../../src/core/source.ts";
import { eventStore } from "../../src/store/event_store.ts";
import { startProxy } from "../../tools/faults/mod.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { drain, open, range, setup, write } from "./setup.ts";

async function read(source: Source, request: Partial<PageRequest>) {
  const horizon = unwrap(await source.horizon());
  const defaults = { after: START, horizon, filter: {}, maxEvents: 1000, maxBytes: 1e9 };
  return await source.read({ ...defaults, ...request });
}

const page = async (...args: Parameters<typeof read>) => unwrap(await read(...args)) as Page;

for (const isolation of ["read committed", "repeatable read"]) {
  Deno.test(`a reader never passes an append that is still open (${isolation})`, async () => {
    await using t = await setup({ settings: { default_transaction_isolation: isolation } });
    unwrap(await t.store.append(write("z", 0, "first")));
    const a = await open(t.sql);
    await a.tx`select pg_current_xact_id()`;
    const b = await open(t.connect({ connection: { application_name: "slow" } }));
    unwrap(await t.store.append(write("b", 0, "b"), { tx: b.tx }));
    unwrap(await t.store.append(write("a", 0, "a"), { tx: a.tx }));
    await a.commit();
    const last = unwrap(await t.store.append(write("c", 0, "c")));

    const before = await drain(t.source);
    assertEquals(before.data, ["first"]);
    assertEquals(unwrap(await t.source.horizon()).head.eventId, last.ids[0]);
    assertEquals(unwrap(await t.store.readAll()).events.length, 1);
    assertEquals(unwrap(await t.source.seek(Infinity)), before.end);
    const [{ pid }] = await b.tx`select pg_backend_pid() as pid`;
    const blocker = unwrap(await t.source.blocker())!;
    assertEquals([blocker.pid, blocker.name, typeof blocker.ageMs], [pid, "slow", "number"]);

    await b.commit();
    assertEquals((await drain(t.source, before.end)).data, ["b", "a", "c"]);
    assertEquals(unwrap(await t.source.blocker()), null);
  });
}

Deno.test("a prepared transaction holds the horizon, and is named", async () => {
  await using t = await setup();
  await t.sql.begin(async (tx) => {
    unwrap(await t.store.append(write("a", 0, 1), { tx, notify: false }));
    tx.prepare(t.name);
  });
  unwrap(await t.store.append(write("b", 0, 2)));
  assertEquals((await drain(t.source)).data, []);
  const { pid, name } = unwrap(await t.source.blocker())!;
  assertEquals([pid, name], [null, t.name]);
  await t.sql.unsafe(`commit prepared '${t.name}'`);
  assertEquals((await drain(t.source)).data, [1, 2]);
});

Deno.test("an append after a savepoint's rollback still holds the horizon", async () => {
  await using t = await setup();
  const { tx, commit } = await open(t.sql);
  await tx.savepoint(async (tx) => {
    unwrap(await t.store.append(write("a", 0, 0), { tx }));
    throw new Error("undo");
  }).catch(() => {});
  unwrap(await t.store.append(write("a", 0, 1), { tx }));
  unwrap(await t.store.append(write("b", 0, 2)));
  assertEquals((await drain(t.source)).data, []);
  await commit();
  assertEquals((await drain(t.source)).data, [1, 2]);
});

Deno.test("an open write that is not an append to this store delays nothing", async () => {
  await using t = await setup();
  const other = eventStore(t.sql, { schema: "other" });
  unwrap(await other.migrate());
  const { tx, rollback } = await open(t.sql);
  await tx`create table unrelated as select 1`;
  unwrap(await other.append(write("a", 0, 0), { tx }));
  unwrap(await t.store.append(write("a", 0, 1)));
  assertEquals((await drain(t.source)).data, [1]);
  await rollback();
});

Deno.test("a rollback and a jump in the sequence leave the horizon on a committed event", async () => {
  await using t = await setup();
  const { position, ids } = unwrap(await t.store.append(write("a", 0, 1)));
  const { tx, rollback } = await open(t.sql);
  unwrap(await t.store.append(write("a", 1, 2), { tx }));
  await rollback();
  await t.sql`select setval('tidemark.positions', 1000)`;
  const { end } = await drain(t.source);
  assertEquals([end.position, end.eventId], [position, ids[0]]);
  assertEquals(unwrap(await t.source.horizon()).head.position, position);
  unwrap(await t.store.append(write("a", 1, 3)));
  assertEquals((await drain(t.source, end)).data, [3]);
});

Deno.test("an older transaction's later version is delivered later", async () => {
  await using t = await setup();
  const { tx, commit } = await open(t.sql);
  unwrap(await t.store.append(write("other", 0, 0), { tx }));
  unwrap(await t.store.append(write("a", 0, 1)));
  unwrap(await t.store.append(write("a", 1, 2), { tx }));
  await commit();
  assertEquals((await drain(t.source)).data, [0, 1, 2]);
});

Deno.test("order and the horizon hold as positions cross 10, 2^31 and 2^32", async () => {
  await using t = await setup();
  let cursor = START;
  for (const edge of [10, 2 ** 31, 2 ** 32, 2 ** 40, Number.MAX_SAFE_INTEGER - 1]) {
    await t.sql`select setval('tidemark.positions', ${String(edge - 2)}::bigint, false)`;
    const source = eventStore(t.sql).source("restarted");
    const [early, late] = [await open(t.sql), await open(t.sql)];
    unwrap(await t.store.append(write("a", "any", 1), { tx: early.tx }));
    unwrap(await t.store.append(write("b", "any", 2), { tx: late.tx }));
    unwrap(await t.store.append(write("c", "any", 3, 4)));
    assertEquals((await drain(source, cursor)).data, []);
    await early.commit();
    const first = await drain(source, cursor);
    await late.commit();
    const rest = await drain(source, first.end);
    assertEquals([first.data, rest.data, rest.end.position], [[1], [2, 3, 4], edge + 1]);
    cursor = rest.end;
  }
  unwrapErr(await t.store.append(write("a", "any", 5)), "Database");
});

Deno.test("SQL and the core select the same events", async () => {
  await using t = await setup();
  const unit = fc.constantFrom(..."abAz_%\\.-^$*?[]!(\né😀");
  const text = fc.string({ unit, minLength: 1, maxLength: 4 });
  const streams = ["a_b-1", "axb-1", "a%b", "a\\b", ...fc.sample(text, { numRuns: 400, seed: 1 })];
  const type = (n: number) => ["x", "y", '"z\\'][n % 3];
  const all = streams.map((stream, n) => ({ stream, type: type(n), data: n }));
  unwrap(await t.store.append(all.map((e) => ({ stream: e.stream, expect: "any", events: [e] }))));
  const set = fc.tuple(fc.constantFrom("[", "[!"), text).map((parts) => `${parts.join("")}]`);
  const part = fc.oneof(unit, fc.constantFrom("*", "?", "[a-z]", "[!A-a]", "[z-😀]"), set);
  const filter = fc.record({
    types: fc.uniqueArray(fc.nat(2).map(type), { minLength: 1 }),
    streams: fc.oneof(
      { weight: 1, arbitrary: fc.record({ prefix: text }) },
      { weight: 4, arbitrary: fc.record({ pattern: fc.string({ unit: part, maxLength: 4 }) }) },
    ),
  }, { requiredKeys: ["streams"] }).map((filter) => filter as Filter).filter((filter) =>
    filterProblem(filter) === undefined
  );
  await fc.assert(
    fc.asyncProperty(filter, async (filter) => {
      const expected = all.filter(matcher(filter)).map(({ data }) => data);
      assertEquals((await drain(t.source, START, filter)).data, expected);
    }),
    { seed: 2, numRuns: 250 },
  );
  for (const [prefix, n] of [["a_b-", 0], ["a%b", 2], ["a\\b", 3]] as const) {
    assertEquals((await drain(t.source, START, { streams: { prefix } })).data, [n]);
  }
});

Deno.test("a page is bounded by events, bytes and how far it looks", async () => {
  await using t = await setup();
  unwrap(await t.store.append([write("a", 0, ...range(25_000)), write("b", 0, "x", "y", "z")]));
  const filter = { streams: { prefix: "b" } };
  const sparse = await page(t.source, { filter });
  assertEquals([sparse.events, sparse.end.count], [[], sparse.end.position]);
  assert(sparse.end.position > 0 && sparse.end.position < 25_000);
  for (const bound of [{ maxEvents: 2 }, { maxBytes: 4 }, { maxBytes: 6 }]) {
    const { events, end } = await page(t.source, { after: sparse.end, filter, ...bound });
    assertEquals(events.map(({ count }) => count), [25_001, 25_002]);
    assertEquals([end.eventId, end.count], [events[1].id, 25_002]);
  }
  assertEquals((await page(t.source, { maxBytes: 1 })).events.length, 1);
});

Deno.test("a read checks its horizon and its cursor", async () => {
  await using t = await setup();
  unwrap(await t.store.append(write("a", 0, 1, 2, 3)));
  const horizon = unwrap(await t.source.horizon());
  await t.sql`vacuum full tidemark.events`;
  const zoned = t.connect({ connection: { TimeZone: "Asia/Tokyo" } });
  assertEquals(unwrap(await eventStore(zoned).source("s").horizon()), horizon);
  const other = crypto.randomUUID();
  for (const stale of [{ epoch: "old" }, { eventId: other }, { position: 9 }]) {
    assertEquals(unwrap(await read(t.source, { horizon: { ...horizon, ...stale } })), "Stale");
  }
  for (const cursor of [unwrap(await t.source.seek(2)), unwrap(await t.source.seek(3))]) {
    for (const lost of [{ eventId: other }, { position: 9 }, { epoch: "old", count: 7 }]) {
      unwrapErr(await read(t.source, { after: { ...cursor, ...lost } }), "SourceRewound");
    }
    const { end } = await page(t.source, { after: { ...cursor, epoch: "old" } });
    assertEquals(end, { position: 3, eventId: horizon.eventId, count: 3, epoch: horizon.epoch });
  }
});

Deno.test("seek and firstDifference see past gaps", async () => {
  await using t = await setup();
  assertEquals({ ...unwrap(await t.source.seek(5)), epoch: "" }, START);
  const { ids } = unwrap(await t.store.append(write("a", 0, 1, 2)));
  await t.sql`select setval('tidemark.positions', 1000000)`;
  const last = unwrap(await t.store.append(write("b", 0, 3)));
  const { position, eventId, count } = unwrap(await t.source.seek(500));
  assertEquals([position, eventId, count], [2, ids[1], 2]);
  const difference = async (through: number) =>
    unwrap(await t.source.firstDifference({}, { streams: { pattern: "a" } }, through));
  assertEquals(await difference(last.position - 1), null);
  assertEquals(
    await difference(last.position),
    { id: last.ids[0], position: last.position, stream: "b", version: 1, type: "noted" },
  );
});

Deno.test("callers share a horizon and a page, but never a horizon that began before them", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  let sent = 0;
  const source = eventStore(t.connect({ debug: () => sent++ }, proxy)).source("s");
  const horizon = unwrap(await source.horizon());
  sent = 0;
  await Promise.all(range(50).map(() => source.horizon()));
  await Promise.all(range(50).map(() => read(source, { horizon })));
  assertEquals(sent, 3);

  proxy.latencyMs = 200;
  const trips = proxy.roundTrips;
  const early = source.horizon();
  await until(() => proxy.roundTrips > trips);
  const { position } = unwrap(await t.store.append(write("a", 0, 1)));
  assertEquals(unwrap(await source.horizon()).head.position, position);
  unwrap(await early);
});

Deno.test("plans made on an empty table never scan it", async () => {
  await using t = await setup({ client: { max: 1 } });
  await t.sql`vacuum analyze`;
  const { tx, commit } = await open(t.sql);
  const scans = async () =>
    (await tx`select sum(seq_scan)::int as scans, sum(idx_tup_fetch)::int as rows
      from pg_stat_xact_user_tables where relname in ('events', 'stream_heads')`)[0];
  const use = async (n: number) => {
    const events = [{ id: crypto.randomUUID(), type: "t", data: n }];
    const append = () => t.store.append({ stream: `s${n}`, expect: 0, events }, { tx });
    const { position, ids } = unwrap(await append());
    unwrap(await append());
    unwrap(await t.store.readStream(`s${n}`, { tx }));
    await tx`select from tidemark.horizon(),
      tidemark.read_page(${position - 1}, null, 0, null, ${position}, ${ids[0]}, tidemark.epoch(),
        null, 's', null, 10, 1000)`;
  };
  for (const n of range(8)) await use(n);
  unwrap(await t.store.append(range(2000).map((n) => write(`a${n}`, 0, n)), { tx }));
  const before = await scans();
  await use(9);
  const after = await scans();
  assertEquals(after.scans, before.scans);
  assert(after.rows - before.rows < 50, `${after.rows - before.rows} rows`);
  await commit();
});

Deno.test("a role that may only select can consume", async () => {
  await using t = await setup();
  const { tx, commit } = await open(t.sql);
  unwrap(await t.store.append(write("a", 0, 1), { tx }));
  unwrap(await t.store.append(write("b", 0, 2)));
  // A built-in role with no rights over tables, which outlives no test.
  await t.sql.unsafe(`grant usage on schema tidemark to pg_signal_backend;
    grant select on all tables in schema tidemark to pg_signal_backend`);
  const source = eventStore(t.connect({ connection: { role: "pg_signal_backend" } })).source("s");
  assertEquals((await drain(source)).data, []);
  assertEquals(unwrap(await source.blocker())?.ageMs, null);
  await commit();
  assertEquals((await drain(source)).data, [1, 2]);
});

Deno.test("a pattern is refused where the database would match bytes", async () => {
  await using t = await setup({ clauses: "template template0 encoding 'SQL_ASCII' locale 'C'" });
  unwrap(await t.store.append(write("é", 0, "😀")));
  assertEquals((await drain(t.source, START, { streams: { prefix: "é" } })).data, ["😀"]);
  const error = unwrapErr(await read(t.source, { filter: { streams: { pattern: "?" } } }));
  assert(error.message.includes("UTF8"));
});
