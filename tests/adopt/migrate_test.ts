import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { adoptTable, eventStore, projectionStore, terraskyeLayout } from "@tidemark/postgres";
import { run } from "../../tools/run.ts";
import { hasLocalServers, startServer } from "../../tools/faults/mod.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { adopted, all, interrupt, names, setup } from "./setup.ts";
import { eventcore, series, terraskye } from "./tables.ts";

const withColumns = (columns, more = {}) => ({
  ...terraskyeLayout,
  columns: { ...terraskyeLayout.columns, ...columns },
  ...more,
});

Deno.test("history follows the order column, except that versions ascend; new rows follow", async () => {
  await using t = await adopted("b1 a3 a2 c1 a1 b2");
  await t.add("a4");
  assertEquals(await t.log(), "b1 c1 a1 a2 a3 b2 a4");
});

Deno.test("without an order column, history goes by stream and version", async () => {
  await using t = await adopted("b2 a10 b1 a9", eventcore);
  await t.add("a0");
  assertEquals(await t.log(), "a9 a10 b1 b2 a11");
});

Deno.test("a row whose order value is null still keeps its place in its stream", async () => {
  await using t = await setup();
  await t.add("a1 a2 a3");
  await t.sql`update events set occurred_at = null where stream_position <> 2`;
  const store = adoptTable(t.sql, { layout: withColumns({ order: "occurred_at" }) });
  unwrap(await store.migrate());
  assertEquals(names(await all(store)), "a1 a2 a3");
});

Deno.test("an insert that is open as adoption begins is numbered once, and writers go on", async () => {
  await using t = await setup();
  const open = await t.open();
  await t.add("a1", open);
  const migrating = t.store.migrate({ giveUpAfterMs: 60_000 });
  await until(() =>
    t.sql`select from pg_locks where relation = 'events'::regclass and not granted`
  );
  await t.add("b1");
  await open`commit`;
  unwrap(await migrating);
  assertEquals(await t.log(), "a1 b1");
});

Deno.test("giving up on the lock names its holder and leaves nothing behind", async () => {
  await using t = await setup();
  const open = await t.open("", "importer");
  await t.add("a1", open);
  const error = unwrapErr(await t.store.migrate({ giveUpAfterMs: 0 }), "TableBusy");
  assertEquals(error.blocker.pid, (await open`select pg_backend_pid() as pid`)[0].pid);
  assertStringIncludes(error.message, '"importer"');
  assertEquals((await t.sql`select from pg_namespace where nspname = 'tidemark'`).length, 0);
});

Deno.test("a cancelled adoption stops readers, and goes on from where it was", async () => {
  await using t = await setup();
  await t.sql.unsafe(terraskye.insert(series(20_500, 7)));
  unwrapErr(await interrupt(t.store, ({ numbered }) => numbered > 0), "MigrationCancelled");
  await t.add("z1");
  unwrapErr(await t.store.readAll(), "NotMigrated");
  unwrapErr(await t.store.readStream("s1"), "NotMigrated");
  const progress = [];
  unwrap(await t.store.migrate({ onProgress: (at) => progress.push(at) }));
  assertEquals(progress, [{ numbered: 20_500, total: 20_500 }]);
  const events = await all(t.store);
  assertEquals(events.pop().stream, "z");
  assert(events.length === 20_500 && events.every(({ data }, index) => data.n === index));
  const { head } = unwrap(await t.store.source("x").horizon());
  assertEquals(head.position - events[0].position, 20_500, "no gap passes for lag");
});

Deno.test("five adoptions at once all succeed, and number each row once", async () => {
  await using t = await setup();
  await t.add("a1 b1 a2");
  const stores = [1, 2, 3, 4, 5].map(() => adoptTable(t.db.connect(), terraskye));
  const done = await Promise.all(stores.map((store) => store.migrate({ giveUpAfterMs: 60_000 })));
  done.forEach(unwrap);
  assertEquals(await t.log(), "a1 b1 a2");
});

Deno.test("what does not fit is refused by name, before anything is created", async () => {
  await using t = await setup();
  await t.sql.unsafe(`
    create table keyless (like events); create view viewed as table events;
    create table parted (like events including all) partition by range (id);
    create table parent (like events including all); create table child () inherits (parent);
    create unlogged table fleeting (like events including all)`);
  const cases = [
    [withColumns({ stream: "aggregate" }), 'no column "aggregate"'],
    [withColumns({ version: "event_type" }), 'column "event_type" is of type "varchar"'],
    [withColumns({ data: undefined }), "layout.columns.data"],
    [withColumns({ payload: "payload" }), '"payload", which is none of'],
    [withColumns({}, { table: "absent" }), "no such table"],
    [withColumns({}, { table: "keyless" }), "primary key"],
    [withColumns({}, { table: "viewed" }), "not a plain table"],
    [withColumns({}, { table: "parted" }), "partitioning"],
    [withColumns({}, { table: "parent" }), "inheritance"],
    [withColumns({}, { table: "fleeting" }), "unlogged"],
    [undefined, "layout must be"],
  ];
  for (const [layout, words] of cases) {
    const refused = await adoptTable(t.sql, { layout }).migrate();
    assertStringIncludes(unwrapErr(refused, "Configuration").message, words);
  }
  unwrapErr(await adoptTable(t.sql, { ...terraskye, schema: "public" }).migrate(), "Configuration");
  assertEquals((await t.sql`select from pg_namespace where nspname = 'tidemark'`).length, 0);
});

Deno.test("a schema holds one layout, and either an adoption or a store", async () => {
  await using t = await adopted("a1");
  const other = adoptTable(t.sql, { layout: withColumns({ order: "occurred_at" }) });
  for (const refused of [await other.migrate(), await other.readAll(), await other.remove()]) {
    assertStringIncludes(unwrapErr(refused, "Configuration").message, "layout.columns.order");
  }
  unwrapErr(await eventStore(t.sql).migrate());
  unwrap(await eventStore(t.sql, { schema: "native" }).migrate());
  const inNative = await adoptTable(t.sql, { ...terraskye, schema: "native" }).migrate();
  assertStringIncludes(unwrapErr(inNative, "Configuration").message, "holds an event store");
  assertEquals(await t.log(), "a1");
});

Deno.test("a layout of the user's own: odd names, a key of two columns, versions from 0", async () => {
  await using t = await setup();
  await t.sql.unsafe(`
    create schema "Their-App"; create domain "Their-App".seq as int not null;
    create type "Their-App".kind as enum ('opened');
    create table "Their-App"."Log %s" ("Agg'Id" text collate "POSIX", "Seq" "Their-App".seq,
      kind "Their-App".kind, body json, at timestamp, primary key ("Agg'Id", "Seq"));
    insert into "Their-App"."Log %s" values ('a', 0, 'opened', '{"n":0}', '2020-01-02 03:04:05')`);
  const layout = {
    table: `"Their-App"."Log %s"`,
    columns: { stream: "Agg'Id", version: "Seq", type: "kind", data: "body", recordedAt: "at" },
    firstVersion: 0,
  };
  const sql = t.db.connect({ connection: { search_path: "''", TimeZone: "Asia/Tokyo" } });
  const store = adoptTable(sql, { layout, schema: "My-Schema's %I" });
  unwrap(await store.migrate());
  await t.sql`insert into "Their-App"."Log %s" values ('a', 1, 'opened', '{"n":1}', 'infinity')`;
  const { events, version } = unwrap(await store.readStream("a"));
  assertEquals([version, names(events), events[1].id], [2, "a1 a2", "a/1"]);
  assertEquals(events[0].recordedAt, new Date("2020-01-02T03:04:05Z"));
  unwrap(await store.remove());
});

Deno.test("removal leaves the database as pg_dump saw it before", {
  ignore: !hasLocalServers,
}, async () => {
  await using t = await setup(eventcore);
  await t.add("a1 a2");
  const dump = async () =>
    (await run(`${Deno.env.get("PG_BIN")}/pg_dump`, [t.db.url])).replace(/^\\\w*restrict .*/gm, "");
  const before = await dump();
  for (const adopt of [t.migrate, () => interrupt(t.store)]) {
    await adopt();
    assert(await dump() !== before);
    unwrap(await t.store.remove());
    assertEquals(await dump(), before);
  }
  unwrap(await t.store.remove());
  unwrapErr(await t.store.readAll(), "NotMigrated");
});

Deno.test("removal gives up on a reader, and spares what else is in the schema", async () => {
  await using t = await adopted("a1");
  unwrap(await projectionStore(t.sql).migrate());
  const reader = await t.open("", "report");
  await reader`select from events`;
  const error = unwrapErr(await t.store.remove({ giveUpAfterMs: 0 }), "TableBusy");
  assertEquals([error.blocker.name, await t.log()], ["report", "a1"]);
  await reader`commit`;
  unwrap(await t.store.remove());
  await t.sql`select from tidemark.progress`;
  await t.add("a2");
});

Deno.test("positions outlast a crash in mid-adoption, VACUUM FULL, and a dump and restore", {
  ignore: !hasLocalServers,
}, async () => {
  await using server = await startServer();
  await using t = await setup(terraskye, { server });
  await t.add("b1 a1");
  await interrupt(t.store);
  await t.add("a2");
  await server.crash();
  await server.start();
  const store = adoptTable(t.db.connect(), terraskye);
  unwrap(await store.migrate());
  await store.sql`vacuum full events`;
  const before = await all(store);

  await using copy = await setup({ ...terraskye, create: "select" }, { server });
  const file = await Deno.makeTempFile();
  await run(`${server.bin}/pg_dump`, ["-Fc", "-f", file, t.db.url]);
  await run(`${server.bin}/pg_restore`, ["--exit-on-error", "-d", copy.db.url, file]);
  await Deno.remove(file);
  assertEquals(await all(copy.store), before);
  await copy.add("a3");
  assertEquals(await copy.log(), "b1 a1 a2 a3");
});
