import { assertEquals, assertRejects, assertStringIncludes } from "@std/assert";
import { unwrap, unwrapErr } from "../support/mod.ts";
import { adopted, all, interrupt, setup } from "./setup.ts";

const shown = async (store) =>
  (await all(store)).map(({ stream, version, type, data }) => [stream + version, type, data?.n]);

const forget = async (sql) => Number((await sql`select tidemark.forget_deleted() as n`)[0].n);

Deno.test("an updated row keeps its position, and is read as it is now", async () => {
  await using t = await adopted("a1 b1");
  await t.sql`update events set id = 9, stream_id = 'c', event_type = 'new', payload = '{"n":7}'
    where id = 1`;
  assertEquals(await shown(t.store), [["c1", "new", 7], ["b1", "added", 1]]);
});

for (const removal of ["delete from events", "truncate events"]) {
  for (const when of ["after", "during"]) {
    Deno.test(`"${removal}" ${when} adoption is a Decode error, even when the key is reused`, async () => {
      await using t = await setup();
      await t.add("a1");
      await (when === "after" ? t.migrate() : interrupt(t.store));
      await t.sql.unsafe(`${removal}; alter sequence events_id_seq restart`);
      await t.add("a1");
      await t.migrate();
      unwrapErr(await t.store.readAll(), "Decode");
      assertEquals(await forget(t.sql), 1);
      assertEquals(await shown(t.store), [["a1", "tidemark.deleted", undefined], [
        "a1",
        "added",
        1,
      ]]);
    });
  }
}

Deno.test("a row updated while history is being numbered is read as it is now", async () => {
  await using t = await setup();
  await t.add("a1 b1");
  await interrupt(t.store);
  await t.sql`update events set id = 9, event_type = 'new' where id = 1`;
  await t.migrate();
  assertEquals(await shown(t.store), [["a1", "new", 1], ["b1", "added", 1]]);
});

Deno.test("triggers that were once disabled stop readers, until migrate() has caught up", async () => {
  await using t = await adopted("a1");
  await t.sql`alter table events disable trigger all`;
  await t.add("a2");
  await t.sql`update events set event_type = 'new' where id = 1`;
  await t.sql`alter table events enable trigger all`;
  await t.add("b1");
  assertStringIncludes(unwrapErr(await t.store.readAll(), "NotMigrated").message, "disabled");
  await t.migrate();
  await t.add("a3");
  assertEquals(await t.log(), "a1 b1 a2 a3");
  assertEquals((await all(t.store))[0].type, "new");
});

Deno.test("the table can be altered and renamed under a writer, but keeps what is in use", async () => {
  await using t = await setup();
  await t.sql`alter table events add old int`;
  await t.migrate();
  const writer = t.db.connect({ max: 1 });
  await t.add("a1", writer);
  await writer.begin(async (tx) => {
    await t.add("a2", tx);
    await tx`alter table events drop old, add tenant uuid default gen_random_uuid()`;
    await t.add("a3 a4", tx);
  });
  await t.sql.unsafe("alter table events rename stream_id to s; alter table events rename to log");
  await writer`insert into log (s, stream_position, payload) values ('a', 5, '{}')`;
  await writer`update log set s = 'b' where stream_position = 5`;
  assertEquals(await t.log(), "a1 a2 a3 a4 b5");
  await assertRejects(() => t.sql`alter table log drop payload`);
  await t.sql`create table parent (like log) partition by range (id)`;
  await assertRejects(() => t.sql`alter table parent attach partition log default`);
  unwrap(await t.store.remove());
});

Deno.test("a change that would let rows go unseen stops readers, and says which", async () => {
  await using t = await adopted("a1");
  for (
    const [change, undo, words] of [
      ["create table child () inherits (events)", "drop table child", "inherits"],
      [
        "alter table events rename to old; create table events (like old)",
        "drop table events; alter table old rename to events",
        "taken its name",
      ],
      [
        "alter table events drop constraint events_pkey",
        "create unique index on events (id)",
        "unique index",
      ],
    ]
  ) {
    await t.sql.unsafe(change);
    assertStringIncludes(unwrapErr(await t.store.readAll(), "Configuration").message, words);
    assertStringIncludes(unwrapErr(await t.store.migrate(), "Configuration").message, words);
    await t.sql.unsafe(undo);
    assertEquals(await t.log(), "a1");
  }
});
