import { assertEquals, assertStringIncludes } from "@std/assert";
import { adoptTable, eventBus, eventStore, terraskyeLayout } from "@tidemark/postgres";
import { unwrap, unwrapErr } from "../support/mod.ts";
import { createTables } from "../upgrade/sample.ts";
import { setup, write } from "./setup.ts";

Deno.test("a transaction does not commit under an append that it forgot to await", async () => {
  await using t = await setup();
  await t.sql`create table notes (n int)`;
  const result = await t.store.transaction(async (tx) => {
    await tx`insert into notes values (1)`;
    t.store.append(write("a", 0, 1), { tx });
  });
  assertStringIncludes(unwrapErr(result, "TransactionAborted").message, "Await each append");
  assertEquals((await t.sql`select from notes`).length, 0);
  assertEquals(unwrap(await t.store.readStream("a")).version, 0);
});

Deno.test("a misspelt option is refused, not taken for an absent one", async () => {
  await using t = await setup();
  await using bus = eventBus(t.store);
  const calls = {
    event: eventStore(t.sql, { event: {} }).append(write("a", 0, 1)),
    transaction: t.sql.begin((transaction) => t.store.append(write("a", 0, 1), { transaction })),
    startfrom: bus.subscribe("mail", () => {}, { startfrom: "end" }),
  };
  for (const [key, call] of Object.entries(calls)) {
    assertStringIncludes(unwrapErr(await call, "Configuration").message, `"${key}"`);
  }
  assertEquals(unwrap(await t.store.readStream("a")).version, 0);
});

Deno.test("a store is refused a schema that holds an adopted table", async () => {
  await using t = await setup();
  await createTables(t.sql);
  unwrap(await adoptTable(t.sql, { schema: "taken", layout: terraskyeLayout }).migrate());
  const migrated = await eventStore(t.sql, { schema: "taken" }).migrate();
  assertStringIncludes(unwrapErr(migrated, "Configuration").message, "adoptTable");
});
