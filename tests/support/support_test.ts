import { assertEquals, assertObjectMatch, assertRejects, assertThrows } from "@std/assert";
import { err, ok } from "neverthrow";
import { barrier, gate, testDatabase, until, unwrap, unwrapErr } from "./mod.ts";

Deno.test("a test database has its own settings, and goes even with work left open", async () => {
  await using other = await testDatabase();
  const exists = (name: string) => other.sql`select from pg_database where datname = ${name}`;
  const db = await testDatabase({ settings: { default_transaction_isolation: "serializable" } });
  const [row] = await db.sql`show transaction_isolation`;
  assertEquals(row.transaction_isolation, "serializable");
  await db.connect({ max: 1 }).unsafe(`begin; create table t (); prepare transaction '${db.name}'`);
  await db.connect({ max: 1 })`begin`;
  assertEquals((await exists(db.name)).length, 1);
  await db[Symbol.asyncDispose]();
  assertEquals((await exists(db.name)).length, 0);
});

Deno.test("until gives the first truthy value, and names what it waited for in vain", async () => {
  const values = [undefined, 0, [], [7]];
  assertEquals(await until(() => values.shift()), [7]);
  await assertRejects(() => until(() => false, "rain", 1), Error, "rain");
});

Deno.test("a gate and a barrier hold their callers back", async () => {
  const order: string[] = [];
  using door = gate();
  const meet = barrier(2);
  const passing = Promise.all([door.wait(), meet()].map((p) => p.then(() => order.push("passed"))));
  await door.reached;
  order.push("reached");
  door.open();
  await Promise.all([meet(), passing]);
  assertEquals(order, ["reached", "passed", "passed"]);
});

Deno.test("unwrap and unwrapErr show what they got instead", () => {
  const busy = err({ kind: "Busy" as string });
  assertEquals(unwrap(ok(1)), 1);
  assertEquals(unwrapErr(busy, "Busy"), { kind: "Busy" });
  assertThrows(() => unwrap(busy), Error, "Busy");
  assertThrows(() => unwrapErr(busy, "Lost"), Error, "Busy");
  assertThrows(() => unwrapErr(ok(41)), Error, "41");
});

Deno.test("the assertions fail when they should", async () => {
  assertObjectMatch({ a: { b: 1, c: 2 }, d: [{ e: 1, f: 2 }] }, { a: { b: 1 }, d: [{ e: 1 }] });
  assertThrows(() => assertObjectMatch({ a: { b: 1 } }, { a: { b: 2 } }));
  assertThrows(() => assertObjectMatch({}, { a: undefined }));
  assertThrows(() => assertEquals<unknown>({ a: 1 }, { a: "1" }));
  assertThrows(() => assertEquals<unknown>({ a: undefined }, {}));
  assertThrows(() => assertThrows(() => {}));
  await assertRejects(() => assertRejects(() => Promise.resolve()));
  await assertRejects(() => assertRejects(() => Promise.reject(new Error("a")), Error, "b"));
  await assertRejects(() => assertRejects(() => Promise.reject(new Error("a")), TypeError));
});
