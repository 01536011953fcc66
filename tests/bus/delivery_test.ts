import { assert, assertEquals } from "@std/assert";
import postgres from "postgres";
import * as v from "valibot";
import { eventBus } from "../../src/bus/event_bus.ts";
import { eventStore } from "../../src/store/event_store.ts";
import { gate, until, unwrap, unwrapErr } from "../support/mod.ts";
import { counting, NEVER, open, range, recorder, setup } from "./setup.ts";

Deno.test("a backlog drains in order without a poll, saving every 100 events", async () => {
  await using t = await setup();
  await t.append(range(1, 5250));
  const saves = [];
  const observer = { notify: (notice) => saves.push([notice.position, notice.events]) };
  const handler = recorder();
  unwrap(
    await t.bus({ pollIntervalMs: NEVER, maxBatchMs: NEVER, observer }).subscribe("a", handler),
  );
  await until(() => saves.length === 53);
  assertEquals(handler.got, range(1, 5250));
  assertEquals(saves, [...range(1, 52).map((n) => [n * 100, 100]), [5250, 50]]);
});

Deno.test("a position is committed after its batch's handlers, and not before", async () => {
  await using t = await setup();
  using held = gate();
  await t.append(range(1, 30));
  unwrap(
    await t.bus({ batchSize: 10, maxBatchMs: NEVER })
      .subscribe("a", ({ data }) => data === 25 && held.wait()),
  );
  await held.reached;
  assertEquals((await t.row("a")).position, 20);
});

Deno.test("a position survives a restart, and startFrom applies only to a new row", async () => {
  await using t = await setup();
  await t.append([1, 2, 3]);
  const handler = recorder();
  const first = t.bus();
  unwrap(await first.subscribe("a", handler, { startFrom: 1 }));
  await handler.has(2);
  await first.close();
  await t.append([4, 5]);
  unwrap(await t.bus().subscribe("a", handler, { startFrom: "end" }));
  await t.reaches("a", 5);
  assertEquals(handler.got, [2, 3, 4, 5]);
});

Deno.test("startFrom is exclusive above the head and above the horizon", async () => {
  await using t = await setup();
  const slow = await open(t.sql);
  await t.append(1, { stream: "slow", tx: slow.tx });
  await t.append([2, 3]);
  const [low, high, bus] = [recorder(), recorder(), t.bus()];
  unwrap(await bus.subscribe("low", low, { startFrom: 2 }));
  unwrap(await bus.subscribe("high", high, { startFrom: 5 }));
  assertEquals((await t.row("high")).position, 5);
  await slow.commit();
  await t.append([4, 5, 6]);
  await t.reaches("low", 6);
  await t.reaches("high", 6);
  assertEquals([low.got, high.got, bus.seen], [[3, 4, 5, 6], [6], []]);
});

Deno.test('"end" leaves out the past, but not an append that was still open', async () => {
  await using t = await setup();
  await t.append("past");
  const slow = await open(t.sql);
  await t.append("late", { stream: "slow", tx: slow.tx });
  await t.append("overtook");
  const handler = recorder();
  unwrap(await t.bus().subscribe("a", handler, { startFrom: "end" }));
  await slow.commit();
  await t.reaches("a", 3);
  assertEquals(handler.got, ["late", "overtook"]);
});

Deno.test("a late commit below a later one is delivered once, and in order", async () => {
  await using t = await setup();
  const [handler, store] = [recorder(), counting(t.store)];
  unwrap(await t.bus({}, store).subscribe("a", handler));
  const [a, b] = [await open(t.sql), await open(t.sql)];
  await a.tx`select pg_current_xact_id()`;
  await t.append("b", { stream: "b", tx: b.tx });
  await t.append("a", { stream: "a", tx: a.tx });
  await a.commit();
  await store.polls(5);
  assertEquals(handler.got, []);
  await b.commit();
  await t.reaches("a", 2);
  assertEquals(handler.got, ["b", "a"]);
});

Deno.test("events behind an append that rolls back arrive without a wake-up or a poll", async () => {
  await using t = await setup();
  const [handler, store] = [recorder(), counting(t.store)];
  const slow = await open(t.sql);
  await t.append("undone", { stream: "slow", tx: slow.tx });
  await t.append("kept");
  unwrap(await t.bus({ pollIntervalMs: NEVER }, store).subscribe("a", handler));
  await store.polls(4);
  await slow.rollback();
  await handler.has(1);
  assertEquals(handler.got, ["kept"]);
});

Deno.test("a blocked handler and an unrelated open write hold up nobody else", async () => {
  await using t = await setup();
  using held = gate();
  await t.sql`create table other (n int)`;
  const unrelated = await open(t.sql);
  await unrelated.tx`insert into other values (1)`;
  const [bus, handler] = [t.bus(), recorder()];
  unwrap(await bus.subscribe("blocked", held.wait));
  unwrap(await bus.subscribe("free", handler));
  await t.append(1);
  await held.reached;
  await t.append(2);
  await t.reaches("free", 2);
  assertEquals(handler.got, [1, 2]);
  unwrap(await t.bus().subscribe("blocked", () => {}));
  await unrelated.rollback();
});

Deno.test("types and streams select events, and the position passes the rest", async () => {
  await using t = await setup();
  await t.append(1, { stream: "a_b-1", type: "x" });
  await t.append(2, { stream: "axb-1", type: "x" });
  await t.append(3, { stream: "a_b-1", type: "y" });
  const last = await t.append(range(4, 2000), { stream: "z", type: "z" });
  const bus = t.bus();
  for (
    const [name, options, expected] of [
      ["types", { types: ["x"] }, [1, 2]],
      ["prefix", { streams: { prefix: "a_b" } }, [1, 3]],
      ["both", { types: ["y"], streams: { pattern: "a?b-*" } }, [3]],
      ["none", { types: ["never"] }, []],
    ]
  ) {
    const handler = recorder();
    unwrap(await bus.subscribe(name, handler, options));
    await t.reaches(name, last);
    assertEquals(handler.got, expected);
  }
});

Deno.test("events selects its types, and upcasts and checks each event", async () => {
  await using t = await setup();
  await t.append([{ n: "1" }, 2], { type: "x" });
  await t.append("other", { type: "y" });
  const upcast = ({ data }) => typeof data === "number" ? { n: `${data}` } : data;
  const schema = v.object({ n: v.pipe(v.string(), v.transform(Number)) });
  const handler = recorder();
  unwrap(await t.bus().subscribe("a", handler, { events: { x: { schema, upcast } } }));
  await t.reaches("a", 3);
  assertEquals(handler.got, [{ n: 1 }, { n: 2 }]);
});

Deno.test("the store's events upcast and check, unless a subscriber has its own", async () => {
  const upcast = ({ data }) => typeof data === "number" ? { n: data } : data;
  await using t = await setup({ events: { x: { schema: v.object({ n: v.number() }), upcast } } });
  await t.append([1, { n: 2 }], { type: "x", to: eventStore(t.sql) });
  const [bus, inherits, overrides] = [t.bus(), recorder(), recorder()];
  unwrap(await bus.subscribe("inherits", inherits));
  unwrap(await bus.subscribe("overrides", overrides, { events: { x: v.unknown() } }));
  await Promise.all([inherits.has(2), overrides.has(2)]);
  assertEquals([inherits.got, overrides.got], [[{ n: 1 }, { n: 2 }], [1, { n: 2 }]]);
  unwrapErr(await bus.subscribe("misspelt", inherits, { types: ["y"] }), "Configuration");
});

Deno.test("a type that the store does not list is passed only by leaving it out", async () => {
  await using t = await setup({ events: { x: v.number() } });
  await t.append(1, { type: "x" });
  await t.append(2, { type: "from-newer-code", to: eventStore(t.sql) });
  await t.append(3, { type: "x" });
  const [bus, all, some] = [t.bus(), recorder(), recorder()];
  unwrap(await bus.subscribe("all", all));
  unwrap(await bus.subscribe("some", some, { types: ["x"] }));
  await t.reaches("some", 3);
  await t.reaches("all", 1);
  assert((await bus.error("Decode")).message.includes("Add it, or select other types"));
  assertEquals([all.got, some.got, (await t.row("all")).position], [[1], [1, 3], 1]);
});

Deno.test("a role with the documented privileges can subscribe, move and remove", async () => {
  await using t = await setup();
  // A built-in role with no rights over tables, so that the test leaves no role behind.
  const role = "pg_signal_backend";
  await t.sql.unsafe(`grant usage on schema tidemark to ${role};
    grant select on all tables in schema tidemark to ${role};
    grant insert, update, delete on tidemark.subscriptions to ${role}`);
  const bus = t.bus({}, t.storeVia(undefined, { connection: { role } }));
  unwrap(await bus.subscribe("a", recorder()));
  await t.reaches("a", await t.append(1));
  unwrap(await bus.move("a", "end"));
  unwrap(await bus.remove("a"));
});

Deno.test("subscribe refuses bad input by its cause, and writes nothing", async () => {
  await using t = await setup();
  const [bus, handler] = [t.bus(), () => {}];
  for (
    const [call, cause] of [
      [bus.subscribe("a"), "handler"],
      [bus.subscribe("", handler), "name"],
      [bus.subscribe("a", handler, { types: [] }), "at least one"],
      [bus.subscribe("a", handler, { startFrom: -1 }), "startFrom"],
      [bus.subscribe("a", handler, { startFrom: "5" }), "startFrom"],
      [bus.subscribe("a", handler, { streams: {} }), "streams"],
      [bus.subscribe("a", handler, { signal: new AbortController() }), "AbortSignal"],
      [bus.subscribe("a", handler, { events: { x: v.any() }, types: ["y"] }), "not in events"],
      [t.bus({ batchSize: 0 }).subscribe("a", handler), "batchSize"],
      [t.bus({ retry: { maxAttempts: 3 } }).subscribe("a", handler), "skipEvent"],
      [eventBus(t.sql).subscribe("a", handler), "needs a store"],
      [eventBus(eventStore(t.sql, { schema: "" })).subscribe("a", handler), "schema name"],
      [bus.move("a", 1.5), "position"],
    ]
  ) {
    const { message } = unwrapErr(await call, "Configuration");
    assert(message.includes(cause), message);
  }
  assertEquals(unwrap(await bus.list()), []);
  const bare = t.bus({}, eventStore(t.sql, { schema: "bare" }));
  unwrapErr(await bare.subscribe("a", handler), "NotMigrated");
  unwrapErr(await bare.subscribe("a", handler), "NotMigrated");
});

Deno.test("subscribe refuses a live name and a closed bus", async () => {
  await using t = await setup();
  const bus = t.bus();
  const [first, second] = await Promise.all([1, 2].map(() => bus.subscribe("a", () => {})));
  unwrap(first);
  unwrapErr(second, "AlreadySubscribed");
  assertEquals((await t.row("a")).position, 0);
  await bus.close();
  unwrapErr(await bus.subscribe("b", () => {}), "BusClosed");
});

Deno.test("every kind of append wakes all subscribers, through one listener", async () => {
  const schema = "My-Events";
  await using t = await setup({ schema, settings: { search_path: "" } });
  const [handlers, bus] = [[recorder(), recorder()], t.bus({ pollIntervalMs: NEVER })];
  for (const [name, each] of handlers.entries()) unwrap(await bus.subscribe(`${name}`, each));
  const listeners = () =>
    t.sql`select from pg_stat_activity where datname = ${t.name} and query like 'listen %'`;
  assertEquals((await until(listeners)).length, 1);
  const writes = [{ stream: "s", expect: "any", events: [{ type: "noted", data: 3 }] }];
  const appends = [
    () => t.append(1),
    () => t.sql.begin((tx) => t.append(2, { tx })),
    () => t.sql`select ${t.sql(schema)}.append(${JSON.stringify(writes)}::text::json)`,
  ];
  for (const [index, append] of appends.entries()) {
    await append();
    for (const name of ["0", "1"]) await t.reaches(name, index + 1);
  }
  assertEquals(handlers.map(({ got }) => got), [[1, 2, 3], [1, 2, 3]]);
});

Deno.test("two stores in one database keep a name apart", async () => {
  await using t = await setup();
  const other = eventStore(t.sql, { schema: "other" });
  unwrap(await other.migrate());
  const [here, there] = [recorder(), recorder()];
  unwrap(await t.bus().subscribe("a", here));
  unwrap(await t.bus({}, other).subscribe("a", there));
  await t.append("here");
  await t.append("there", { to: other });
  await Promise.all([here.has(1), there.has(1)]);
  assertEquals([here.got, there.got], [["here"], ["there"]]);
});

Deno.test("1,000 idle polls lock no row and update none", async () => {
  await using t = await setup();
  await t.append(1);
  const store = counting(t.store);
  const bus = t.bus({ pollIntervalMs: 1 }, store);
  unwrap(await bus.subscribe("a", () => {}));
  await t.reaches("a", 1);
  const versions = () => t.sql`select xmin::text, xmax::text from tidemark.subscriptions`;
  const before = [...await versions()];
  const writer = await open(t.sql);
  await writer.tx`lock table tidemark.subscriptions in exclusive mode`;
  await store.polls(1000);
  await writer.rollback();
  assertEquals([[...await versions()], bus.seen], [before, []]);
});

Deno.test("competing instances never overlap, and handle each event once, in order", async () => {
  await using t = await setup({
    settings: { default_transaction_isolation: "serializable" },
    client: { transform: postgres.camel },
  });
  let running = 0;
  let overlapped = false;
  const handler = recorder(async () => {
    overlapped ||= running++ > 0;
    await t.sql`select`;
    running--;
  });
  const buses = range(1, 3).map(() => t.bus({ batchSize: 7, maxBatchMs: 5, pollIntervalMs: 2 }));
  (await Promise.all(buses.map((bus) => bus.subscribe("a", handler)))).forEach(unwrap);
  for (const n of range(0, 29)) await t.append(range(n * 10 + 1, n * 10 + 10));
  await t.reaches("a", 300);
  assertEquals(handler.got, range(1, 300));
  assertEquals(overlapped, false);
});

Deno.test("ten handlers can all query a pool of two, on at most four lock connections", async () => {
  await using t = await setup({ client: { max: 2 } });
  let most = 0;
  const bus = t.bus();
  const handler = async () => void (most = Math.max((await t.holders()).length, most));
  await Promise.all(range(1, 10).map((n) => bus.subscribe(`${n}`, handler)));
  await t.append(range(1, 5));
  for (const n of range(1, 10)) await t.reaches(`${n}`, 5);
  assert(most >= 1 && most <= 4, `${most} connections`);
});

Deno.test("slow subscribers take turns, and one kept waiting is reported", async () => {
  await using t = await setup();
  using held = gate();
  await t.append(range(1, 3));
  const bus = t.bus({ lockConnections: 1, maxBatchMs: 5 });
  const order = [];
  unwrap(await bus.subscribe("slow", () => (order.push("slow"), held.wait())));
  await held.reached;
  unwrap(await bus.subscribe("next", () => void order.push("next")));
  assertEquals((await bus.error("LockPoolBusy")).subscription, "next");
  held.open();
  await t.reaches("slow", 3);
  assertEquals(order.slice(0, 2), ["slow", "next"]);
});

Deno.test("a signal stops a subscriber after its running handler, and keeps its place", async () => {
  await using t = await setup();
  await t.append(range(1, 5));
  const [bus, stop] = [t.bus(), new AbortController()];
  const first = recorder(({ data }) => data === 2 && stop.abort());
  unwrap(await bus.subscribe("a", first, { signal: stop.signal }));
  await t.reaches("a", 2);
  const second = recorder();
  unwrap(await bus.subscribe("a", second));
  await t.reaches("a", 5);
  unwrap(await bus.subscribe("b", first, { signal: stop.signal }));
  await bus.close();
  assertEquals([first.got, second.got], [[1, 2], [3, 4, 5]]);
});

Deno.test("close waits for a handler, saves it, ends errors() and leaves the pool", async () => {
  await using t = await setup();
  using held = gate();
  await t.append([1, 2]);
  const bus = t.quietBus();
  const errors = Array.fromAsync(bus.errors());
  let signal;
  const handler = recorder((_, context) => (signal = context.signal, held.wait()));
  unwrap(await bus.subscribe("a", handler));
  await held.reached;
  let closed = false;
  const closing = Promise.all([bus.close(), bus[Symbol.asyncDispose]()]).then(() => closed = true);
  assertEquals([(await t.row("a")).position, closed, signal.aborted], [0, false, true]);
  held.open();
  await closing;
  assertEquals([handler.got, (await t.row("a")).position, await errors], [[1], 1, []]);
});

Deno.test("a handler that gives up because the bus is closing has not failed", async () => {
  await using t = await setup();
  await t.append(1);
  const bus = t.bus();
  const handler = recorder((_, { signal }) =>
    new Promise((_, reject) => signal.addEventListener("abort", reject))
  );
  unwrap(await bus.subscribe("a", handler));
  await handler.has(1);
  await bus.close();
  const { position, failure } = await t.row("a");
  assertEquals([position, failure, bus.seen], [0, null, []]);
});
