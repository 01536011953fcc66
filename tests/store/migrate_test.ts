import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { storeComponent } from "../../migrations/store/mod.ts";
import { migrate } from "../../src/postgres/migrate.ts";
import { eventStore } from "../../src/store/event_store.ts";
import { testDatabase, until, unwrap, unwrapErr } from "../support/mod.ts";
import { drain, open, range, setup, write } from "./setup.ts";

Deno.test("calls before migrate() say to run it, and work once it has run", async () => {
  await using db = await testDatabase();
  const store = eventStore(db.sql);
  const calls = () => [
    store.append(write("a", "any", 1)),
    store.readStream("a"),
    store.readAll(),
    store.transaction(() => {}),
    store.source("s").horizon(),
  ];
  for (const result of await Promise.all(calls())) {
    assert(result.isErr() && result.error.kind === "NotMigrated");
    assertStringIncludes(result.error.message, "migrate()");
  }
  unwrap(await store.migrate());
  assert((await Promise.all(calls())).every((result) => result.isOk()));
});

Deno.test("ten first migrations at once all succeed, and run each step once", async () => {
  await using db = await testDatabase({
    settings: { default_transaction_isolation: "serializable" },
  });
  (await Promise.all(range(10).map(() => eventStore(db.sql).migrate()))).forEach(unwrap);
  assertEquals([...await db.sql`select version from tidemark.store_migrations`], [{ version: 1 }]);
  assertEquals((await db.sql`select from tidemark.store`).length, 1);
});

Deno.test("a migration with nothing to do waits for no table", async () => {
  await using t = await setup();
  const { tx, commit } = await open(t.sql);
  unwrap(await t.store.append(write("a", 0, 1), { tx }));
  await tx`lock tidemark.events, tidemark.stream_heads, tidemark.commands, tidemark.store`;
  unwrap(await eventStore(t.sql).migrate());
  await commit();
});

Deno.test("older code refuses a newer schema", async () => {
  await using t = await setup();
  await t.sql`insert into tidemark.store_migrations (version) values (99)`;
  const store = eventStore(t.sql);
  unwrapErr(await store.migrate(), "SchemaTooNew");
  unwrapErr(await store.append(write("a", 0, 1)), "SchemaTooNew");
});

Deno.test("a bad option or client comes back from the first call", async () => {
  await using db = await testDatabase();
  const options = [{ schema: "" }, { schema: 1 }, { events: { t: 1 } }, { lockTimeoutMs: 0 }];
  const stores = options.map((each) => eventStore(db.sql, each as never));
  for (const store of [...stores, eventStore(undefined as never)]) {
    unwrapErr(await store.migrate(), "Configuration");
    unwrapErr(await store.append(write("a", 0, 1)), "Configuration");
    unwrapErr(await store.readAll(), "Configuration");
    await store.source("s").watch(() => {})();
  }
});

Deno.test("stores with odd schema names and no search path stay apart, and wake their own", async () => {
  await using db = await testDatabase({ client: { connection: { search_path: '""' } } });
  const stores = ["My-Store", `my-store.'é"\\ %s`].map((schema) => eventStore(db.sql, { schema }));
  for (const store of stores) unwrap(await store.migrate());
  const sources = stores.map((store) => store.source("same"));
  const wakes = [0, 0];
  const unwatch = sources.map((source, n) => source.watch(() => wakes[n]++));
  await until(() => wakes.every(Boolean));
  for (const [n, store] of stores.entries()) {
    unwrap(await store.append(write("a", 0, n)));
    await until(() => wakes[n] === 2);
    unwrap(await db.sql.begin((tx) => store.append(write("a", 1, n), { tx })));
    await until(() => wakes[n] === 3);
    assertEquals((await drain(sources[n])).data, [n, n]);
  }
  assertEquals(wakes, [3, 3]);
  assert(unwrap(await sources[0].storeId()) !== unwrap(await sources[1].storeId()));
  await Promise.all(unwatch.map((stop) => stop()));
});

Deno.test("a later step runs once under load, and older code then refuses the schema", async () => {
  await using t = await setup();
  const step = (schema: string) => `alter table ${schema}.events add column later int`;
  const later = { ...storeComponent, steps: [...storeComponent.steps, step] };
  let migrating = true;
  const writers = Promise.all(
    range(4).map(async (writer) => {
      let version = 0;
      do unwrap(await t.store.append(write(`s${writer}`, version++, 0))); while (migrating);
      return version;
    }),
  );
  const migrated = await Promise.all(range(10).map(() => migrate(t.sql, "tidemark", [later])));
  migrating = false;
  migrated.forEach(unwrap);
  const appended = (await writers).reduce((sum, count) => sum + count);
  assertEquals((await t.sql`select later from tidemark.events`).length, appended);
  unwrapErr(await eventStore(t.sql).append(write("a", 0, 1)), "SchemaTooNew");
});
