import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { PAGE_BYTES, START } from "../../src/core/source.ts";
import { eventStore } from "../../src/store/event_store.ts";
import {
  hasLocalServers,
  hasPgBouncer,
  startPgBouncer,
  startProxy,
  startServer,
} from "../../tools/faults/mod.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { drain, open, range, setup, write } from "./setup.ts";

const ignore = !hasLocalServers;
const request = { after: START, filter: {}, maxEvents: 100, maxBytes: PAGE_BYTES };

Deno.test("a dropped reply is CommitIndeterminate, and its writes can be sent again", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  const store = eventStore(t.connect({}, proxy));
  unwrap(await store.append(write("warm", 0, 0)));
  const dropped = proxy.dropReply(".append_");
  const mine = write("a", 0, { n: 1 }, 2);
  const pending = store.append([mine, write("b", 0)]);
  mine.events.length = 0;
  const { writes } = unwrapErr(await pending, "CommitIndeterminate");
  await dropped;
  const again = unwrap(await store.append(writes));
  const { data, events } = await drain(t.source);
  assertEquals(data, [0, { n: 1 }, 2]);
  const ids = events.slice(1).map(({ id }) => id);
  assertEquals(again, { position: 3, versions: { a: 2, b: 0 }, ids });
});

Deno.test("a transaction's dropped commit is CommitIndeterminate, and an earlier loss is not", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  const store = eventStore(t.connect({}, proxy));
  const run = () => store.transaction((tx) => store.append(write("a", "any", 1), { tx }));
  void proxy.dropReply();
  unwrapErr(await run(), "CommitIndeterminate");
  void proxy.dropReply(".append_");
  assert(unwrapErr(await run(), "Database").transient);
  assertEquals((await drain(t.source)).data, [1]);
  proxy.refuse();
  proxy.cut();
  await until(async () => (await store.readAll()).isErr());
  unwrapErr(await store.append(write("a", "any", 2)), "Database");
  unwrapErr(await run(), "Database");
});

Deno.test("appends on a silent connection end, and the next gets a new one", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  const sql = t.connect({ max: 1, query_timeout: 1 }, proxy);
  const store = eventStore(sql);
  await until(async () => (await store.readStream("a")).isOk());
  proxy.freeze("existing");
  const [sent, queued] = await Promise.all(range(2).map((n) => store.append(write("a", n, n))));
  unwrapErr(queued, "Database");
  const { writes } = unwrapErr(sent, "CommitIndeterminate");
  await until(async () => (await store.append(writes)).isOk());
  proxy.thaw();
  await sql.end();
  assertEquals((await drain(t.source)).data, [0]);
});

Deno.test(
  "a commit that waits for a standby is never made to look successful",
  { ignore },
  async () => {
    await using server = await startServer();
    await using t = await setup({ server });
    await t.sql`alter system set synchronous_standby_names = 'absent'`;
    await server.restart();
    const store = eventStore(t.connect({ query_timeout: 1, min: 2 }));
    await until(async () => (await store.readStream("a")).isOk() && store.sql.stats.idle >= 2);
    const results = await Promise.all([
      store.append(write("a", 0, 1)),
      store.transaction((tx) => store.append(write("b", 0, 2), { tx })),
    ]);
    results.forEach((result) =>
      assert(result.isErr() && result.error.kind === "CommitIndeterminate")
    );
    const waiting = t.connect()`select from pg_stat_activity where wait_event = 'SyncRep'`;
    assertEquals((await waiting).length, 2);
  },
);

Deno.test("a source notices a crash, a standby, a dump and a restore", { ignore }, async () => {
  await using server = await startServer({ settings: { fsync: false } });
  await using t = await setup({ server });
  const reconnected = () => eventStore(t.connect());
  const late = await open(t.sql);
  unwrap(await t.store.append(write("late", 0, 1), { tx: late.tx }));
  unwrap(await t.store.append(write("a", 0, 2)));
  const withoutLate = await server.backup();
  await late.commit();
  const { end } = await drain(t.source);
  const horizon = unwrap(await t.source.horizon());
  const storeId = unwrap(await t.source.storeId());

  await server.crash();
  await server.start();
  const source = reconnected().source("s");
  assertEquals(unwrap(await source.read({ ...request, horizon })), "Stale");
  assertEquals((await drain(source, end)).data, []);

  await using standby = await server.standby();
  const copy = eventStore(t.connect({}, standby));
  for (
    const result of [
      await copy.source("s").horizon(),
      await copy.source("s").read({ ...request, horizon }),
    ]
  ) {
    assert(result.isErr() && result.error.kind === "Database" && result.error.transient);
    assertStringIncludes(result.error.message, "standby");
  }
  await standby.promote();
  await t.connect({ database: "postgres" }, standby).unsafe(`drop database ${t.name} with (force)`);
  await server.dumpInto(standby, t.name);
  const restored = eventStore(t.connect({}, standby));
  unwrap(await restored.append(write("a", 1, 3)));
  assertEquals((await drain(restored.source("s"), end)).data, [3]);
  assertEquals(unwrap(await restored.source("s").storeId()), storeId);

  await server.restore(withoutLate);
  const rewound = reconnected().source("s");
  const current = unwrap(await rewound.horizon());
  assertEquals(current.eventId, end.eventId);
  unwrapErr(await rewound.read({ ...request, after: end, horizon: current }), "SourceRewound");
});

Deno.test("the store works through a transaction pooler", { ignore: !hasPgBouncer }, async () => {
  await using t = await setup({ settings: { default_transaction_isolation: "repeatable read" } });
  await using pooler = await startPgBouncer(t, { default_pool_size: 2 });
  const store = eventStore(t.connect({ prepare: false }, pooler));
  (await Promise.all(range(20).map((n) => store.append(write(`s${n % 3}`, "any", n))))).forEach(
    unwrap,
  );
  unwrap(await store.transaction((tx) => store.append(write("a", 0, 20), { tx })));
  assertEquals((await drain(store.source("s"))).events.length, 21);
});
