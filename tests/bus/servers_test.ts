import { assert, assertEquals } from "@std/assert";
import {
  hasLocalServers,
  hasPgBouncer,
  pgBouncerPrepares,
  startPgBouncer,
  startProxy,
  startServer,
} from "../../tools/faults/mod.ts";
import { gate, until, unwrap } from "../support/mod.ts";
import { counting, NEVER, open, range, recorder, setup } from "./setup.ts";

const listeners = (t) =>
  t.sql`select pid from pg_stat_activity where datname = ${t.name} and query like 'listen %'`;

Deno.test("a handler may outlast the server's idle time-out and the bus's own", async () => {
  await using t = await setup({ settings: { idle_in_transaction_session_timeout: "200ms" } });
  await t.append([1, 2]);
  // The second event is in a chained transaction, which has to set its time-out again.
  const handler = recorder(({ data }) => data === 2 && t.sql`select pg_sleep(1.5)`);
  const options = { silenceTimeoutMs: 1200, batchSize: 1 };
  const buses = [t.bus(options), t.bus(options)];
  for (const bus of buses) unwrap(await bus.subscribe("a", handler));
  await t.reaches("a", 2);
  assertEquals([handler.got, buses.flatMap(({ seen }) => seen)], [[1, 2], []]);
});

Deno.test("no handler starts once the lock connection is lost, and it is replaced", async () => {
  await using t = await setup();
  await t.append([1, 2, 3]);
  const bus = t.bus({ lockConnections: 1, maxBatchMs: NEVER });
  const handler = recorder(async (_, { signal }) => {
    if (handler.got.length !== 2) return;
    await t.sql`select pg_terminate_backend(${(await t.holders())[0].pid})`;
    await until(() => signal.aborted);
  });
  unwrap(await bus.subscribe("a", handler));
  await t.reaches("a", 3);
  assertEquals(handler.got, [1, 2, 1, 2, 3]);
  assertEquals(bus.seen.map(({ kind, transient }) => [kind, transient]), [["Database", true]]);
});

Deno.test("a holder that fell silent in mid-statement is evicted", async () => {
  await using t = await setup();
  unwrap(await t.bus().subscribe("a", () => {}, { signal: AbortSignal.abort() }));
  await t.append(1);
  const frozen = await open(t.connect());
  await frozen.tx`select from tidemark.subscriptions for update`;
  // An unfinished COPY leaves the session active and waiting for its client, with no time-out armed.
  await frozen.tx`create temporary table unfinished (n int)`;
  (await frozen.tx`copy unfinished from stdin`.writable()).on("error", () => {});
  unwrap(await t.bus({ silenceTimeoutMs: 600 }).subscribe("a", () => {}));
  await t.reaches("a", 1);
});

Deno.test("a save that the server refuses is reported, and its batch repeats", async () => {
  await using t = await setup();
  await t.append([1, 2]);
  await t.sql`alter table tidemark.subscriptions add constraint low check (position < 2)`;
  const notices = [];
  const [bus, handler] = [t.bus({ observer: { notify: (n) => notices.push(n) } }), recorder()];
  unwrap(await bus.subscribe("a", handler));
  assertEquals((await bus.error("Database")).code, "23514");
  assertEquals(notices.filter(({ position }) => position === 2), []);
  await t.sql`alter table tidemark.subscriptions drop constraint low`;
  await t.reaches("a", 2);
});

Deno.test("a dropped reply to COMMIT repeats nothing", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  const [bus, handler] = [t.bus({ batchSize: 2 }, t.storeVia(proxy)), recorder()];
  unwrap(await bus.subscribe("a", handler));
  for (const data of [[1], [2, 3, 4, 5, 6]]) {
    const dropped = proxy.dropReply();
    const last = await t.append(data);
    await dropped;
    await t.reaches("a", last);
  }
  await bus.close();
  assertEquals(handler.got, range(1, 6));
});

Deno.test("a backlog takes about one round trip a batch", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  await t.append(range(1, 4000));
  const bus = t.bus({ pollIntervalMs: NEVER, maxBatchMs: NEVER }, t.storeVia(proxy));
  const trips = [];
  unwrap(await bus.subscribe("a", () => void trips.push(proxy.roundTrips)));
  await t.reaches("a", 4000);
  await bus.close();
  assert(trips[3999] - trips[999] < 45, `${trips[3999] - trips[999]} round trips for 30 batches`);
});

Deno.test("polling delivers while LISTEN is down, and wake-ups then come back", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  // Only the listener goes through the proxy.
  const listening = t.storeVia(proxy);
  const store = {
    ...t.store,
    source: (id) => ({ ...t.store.source(id), watch: listening.source(id).watch }),
  };
  const woken = recorder();
  unwrap(await t.bus({}, store).subscribe("polled", () => {}));
  unwrap(await t.bus({ pollIntervalMs: NEVER }, store).subscribe("woken", woken));
  const [{ pid }] = await until(() => listeners(t));
  proxy.refuse();
  await t.sql`select pg_terminate_backend(${pid}, 10000)`;
  await t.reaches("polled", await t.append(1));
  await proxy.accept();
  await t.reaches("woken", 1);
  await t.reaches("woken", await t.append(2));
  assertEquals(woken.got, [1, 2]);
});

Deno.test("work resumes on a new connection when the lock's stops forwarding", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  await t.append([1, 2]);
  // Reads go direct, so that the test waits for the lock's deadline and not for theirs.
  const store = { ...t.store, sql: t.connect({ idle_timeout: 0.05 }, proxy) };
  const bus = t.bus({ silenceTimeoutMs: 800, pollIntervalMs: NEVER }, store);
  const handler = recorder(async (_, { signal }) => {
    if (handler.got.length > 1) return;
    await until(() => proxy.connections === 1);
    proxy.freeze("existing");
    await until(() => signal.aborted);
  });
  unwrap(await bus.subscribe("a", handler));
  await t.reaches("a", 2);
  await bus.close();
  assertEquals([handler.got, bus.seen[0].kind], [[1, 1, 2], "Database"]);
});

Deno.test("close returns when nothing is forwarded, idle or in mid-batch", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  using held = gate();
  await t.append(1);
  const bus = t.bus({ silenceTimeoutMs: 800 }, t.storeVia(proxy));
  unwrap(await bus.subscribe("idle", () => {}));
  unwrap(await bus.subscribe("busy", held.wait));
  await t.reaches("idle", 1);
  await held.reached;
  proxy.freeze();
  const late = bus.subscribe("late", () => {});
  held.open();
  await bus.close();
  assertEquals([(await late).error.kind, (await t.row("busy")).position], ["BusClosed", 0]);
});

for (const prepare of [false, true]) {
  const ignore = !hasPgBouncer || prepare && !pgBouncerPrepares;
  Deno.test(
    `instances compete through PgBouncer with prepare: ${prepare}`,
    { ignore },
    async () => {
      await using t = await setup();
      await using pooler = await startPgBouncer(t, { default_pool_size: 4 });
      const handler = recorder(({ data }, { attempt }) => {
        if (data === 50 && attempt === 1) throw new Error("once");
      });
      const buses = [1, 2].map(() => t.bus({ batchSize: 7 }, t.storeVia(pooler, { prepare })));
      for (const bus of buses) unwrap(await bus.subscribe("a", handler));
      for (const n of range(0, 4)) await t.append(range(n * 20 + 1, n * 20 + 20));
      await t.reaches("a", 100);
      unwrap(await buses[0].move("a", 99));
      await t.reaches("a", 100);
      await Promise.all(buses.map((bus) => bus.close()));
      assertEquals(handler.got, [...range(1, 50), ...range(50, 100), 100]);
      assertEquals(buses.flatMap(({ seen }) => seen.map(({ kind }) => kind)), ["Application"]);
    },
  );
}

/** Takes events off the end of the log and frees their positions, as a partial restore would. */
function rewind(t, position) {
  return t.sql.begin(async (tx) => {
    await tx`set local session_replication_role = replica`;
    await tx`delete from tidemark.events where position > ${position}`;
    await tx`select setval(oid, ${position}) from pg_class
             where relkind = 'S' and relnamespace = 'tidemark'::regnamespace`;
  });
}

Deno.test("a rewound source halts a subscription, running or starting, until moved", async () => {
  await using t = await setup();
  const [notices, handler, store] = [[], recorder(), counting(t.store)];
  const running = t.bus({ observer: { notify: ({ kind }) => notices.push(kind) } }, store);
  unwrap(await running.subscribe("a", handler));
  await t.reaches("a", await t.append([1, 2, 3]));
  await rewind(t, 1);
  assertEquals((await running.error("SourceRewound")).position, 3);
  assertEquals(await t.append(["b", "c", "d"], { stream: "other" }), 4);
  const starting = t.bus();
  unwrap(await starting.subscribe("a", handler));
  await starting.error("SourceRewound");
  await store.polls(3);
  const { position, failure } = await t.row("a");
  assertEquals([position, failure.kind, failure.retryAt], [3, "SourceRewound", null]);
  assertEquals([running.seen.length, notices.at(-1), handler.got], [1, "Halted", [1, 2, 3]]);
  unwrap(await t.bus().move("a", 1));
  await t.reaches("a", 4);
  assertEquals([handler.got.slice(3), (await t.row("a")).failure], [["b", "c", "d"], null]);
});

Deno.test("on a server of its own", { ignore: !hasLocalServers }, async ({ step }) => {
  await using server = await startServer({ settings: { autovacuum: "off" } });
  await using t = await setup({ server });
  const [handler, store] = [recorder(), counting(t.store)];
  unwrap(await t.bus({ pollIntervalMs: 1 }, store).subscribe("a", handler));
  await t.reaches("a", await t.append(1));

  await step("idle polls use no transaction id", async () => {
    const next = async () =>
      (await t.sql`select pg_snapshot_xmax(pg_current_snapshot())::text as id`)[0].id;
    await store.polls(30);
    const before = await next();
    await store.polls(100);
    assertEquals(await next(), before);
  });

  await step("delivery resumes after a crash", async () => {
    await server.crash();
    await server.start();
    await until(() => t.sql`select 1`.catch(() => false));
    await t.reaches("a", await t.append(2));
    assertEquals(handler.got, [1, 2]);
  });

  await step("a copy in a new cluster delivers the rest and new events once", async () => {
    await t.append([3, 4]);
    unwrap(
      await t.bus().subscribe("half", () => {}, { startFrom: 3, signal: AbortSignal.abort() }),
    );
    const { position } = await t.row("half");
    await using cluster = await startServer();
    await server.dumpInto(cluster, t.name);
    const [copy, rest] = [t.storeVia(cluster), recorder()];
    await using bus = t.bus({}, copy);
    unwrap(await bus.subscribe("half", rest));
    await t.append(5, { to: copy });
    await until(() => rest.got.includes(5));
    const stored = unwrap(await copy.readStream("s")).events;
    assertEquals(rest.got, stored.filter((e) => e.position > position).map(({ data }) => data));
  });
});
