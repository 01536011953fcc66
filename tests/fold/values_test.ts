import { assert, assertEquals, assertMatch } from "@std/assert";
import postgres from "postgres";
import * as v from "valibot";
import { testDatabase, unwrap } from "../support/mod.ts";
import { add } from "./orders.ts";
import { applyPage, applySkipping, dump, tableFor } from "./setup.ts";

const column = (type: string) => `create table t (id int primary key, x ${type})`;

Deno.test("a value that its column would change is refused, and never quoted", async () => {
  await using db = await testDatabase();
  const cases: [string, v.GenericSchema, bad: unknown, good: unknown, stored: string][] = [
    ["int", v.number(), 777.5, 2 ** 31 - 1, "2147483647"],
    ["smallint", v.number(), 77777, -32768, "-32768"],
    ["bigint", v.number(), 2 ** 53, 2 ** 53 - 1, "9007199254740991"],
    ["bigint", v.bigint(), 2n ** 63n, 2n ** 63n - 1n, "9223372036854775807"],
    ["numeric(5,2)", v.string(), "777.001", "1.5", "1.50"],
    ["numeric(5,2)", v.number(), 0.1 + 0.2, 999.99, "999.99"],
    ["numeric(5,2)", v.number(), 7777, 1e-2, "0.01"],
    ["real", v.number(), 16_777_777, 0.1, "0.1"],
    ["varchar(3)", v.string(), "777 ", "😀😀😀", "😀😀😀"],
    ["text", v.string(), "777\0", "'); drop table t; --", `"'); drop table t; --"`],
    ["text", v.pipe(v.string(), v.maxLength(2)), "777", "ok", "ok"],
    ["text not null", v.nullable(v.string()), null, "", '""'],
    ["date", v.date(), new Date(777), new Date(0), "1970-01-01"],
    ["date", v.string(), "1777-02-30", "2024-02-29", "2024-02-29"],
    ["timestamp(0)", v.date(), new Date(777), new Date(1000), '"1970-01-01 00:00:01"'],
    ["timestamp", v.string(), "1777-01-01T00:00Z", "2020-01-01T10:00", '"2020-01-01 10:00:00"'],
    ["jsonb", v.unknown(), [new Date(777)], [1.5], "[1.5]"],
    ["jsonb", v.unknown(), [777, undefined], { gone: undefined }, "{}"],
    ["jsonb not null", v.unknown(), [NaN], null, "null"],
    ["time(0)", v.string(), "10:00:00.777", "10:00:00", "10:00:00"],
  ];
  for (const [type, x, bad, good, stored] of cases) {
    const applier = await tableFor(db.sql, column(type), { x });
    const orders = [bad, good].map((x) => ({ key: 1, to: { x } }));
    const failures = await applySkipping(db.sql, applier, orders);
    assertEquals([...failures.keys()], [0], type);
    assertMatch(failures.get(0)!, /column "x"|state\.x/);
    assert(!failures.get(0)!.includes("777"), failures.get(0));
    assertEquals(await dump(db.sql), [`(1,${stored})`]);
  }
});

Deno.test("a stored value that the state cannot hold fails the event and stays", async () => {
  await using db = await testDatabase();
  const cases: [string, v.GenericSchema, string][] = [
    ["bigint", v.number(), "9007199254740993"],
    ["numeric", v.number(), "0.12345678901234567890"],
    ["numeric", v.bigint(), "1.5"],
    ["jsonb", v.unknown(), '{"id": 12345678901234567890}'],
    ["timestamptz", v.date(), "infinity"],
    ["timestamptz[]", v.array(v.date()), '{"2020-01-01 00:00:00.000001Z"}'],
    ["int[]", v.array(v.number()), "{{1},{2}}"],
    ["text", v.picklist(["open"]), "shut"],
  ];
  for (const [type, x, value] of cases) {
    const ddl = `${column(type)}; insert into t values (1, '${value}')`;
    const applier = await tableFor(db.sql, ddl, { x });
    const before = await dump(db.sql);
    const failures = await applySkipping(db.sql, applier, [{ key: 1, to: (same: object) => same }]);
    assertMatch(failures.get(0) ?? type, /Cannot read the state from column "x"|The stored row/);
    assertEquals(await dump(db.sql), before);
  }
});

Deno.test("a time that evolve leaves alone keeps its microseconds", async () => {
  await using db = await testDatabase();
  const applier = await tableFor(
    db.sql,
    `create table t (id int primary key, at timestamp, n int);
     insert into t values (1, '2020-01-01 00:00:00.123456', 0)`,
    { at: v.date(), n: v.number() },
  );
  const to = (state: { n: number }) => ({ ...state, n: state.n + 1 });
  unwrap(await applyPage(db.sql, applier, [{ key: 1, to }, { key: 1, to }]));
  assertEquals(await dump(db.sql), ['(1,"2020-01-01 00:00:00.123456",2)']);
});

Deno.test("other columns are left alone, and start afresh when a row is made again", async () => {
  await using db = await testDatabase();
  const applier = await tableFor(
    db.sql,
    `create table t (id int primary key, n int, note text default 'new');
     insert into t values (1, 1, 'old'), (2, 1, 'old'), (3, 1, 'old')`,
    { n: v.number() },
  );
  const orders = [{ key: [2, 3], to: null }, { key: [1, 2, 4], to: add(5) }, { key: 4, to: null }];
  unwrap(await applyPage(db.sql, applier, orders));
  assertEquals(await dump(db.sql), ["(1,6,old)", "(2,5,new)"]);
});

Deno.test("a field left out stores its schema's default, or else NULL", async () => {
  await using db = await testDatabase();
  const applier = await tableFor(
    db.sql,
    "create table t (id int primary key, n int not null, note text default 'unused')",
    { n: v.optional(v.number(), 7), note: v.optional(v.string()) },
  );
  unwrap(await applyPage(db.sql, applier, [{ key: 1, to: {} }]));
  unwrap(await applyPage(db.sql, applier, [{ key: 1, to: add(1) }]));
  assertEquals(await dump(db.sql), ["(1,8,)"]);
});

Deno.test("keys that the column takes as one share a row", async () => {
  await using db = await testDatabase();
  const id = "0a1b2c3d-0000-4000-8000-00000000000f";
  const cases: [string, (string | number | bigint)[]][] = [
    ["uuid", [id, id.toUpperCase(), id]],
    ["bigint", [1, 1n, "01"]],
    ["numeric", ["1.0", 1, "1.00"]],
    ["char(3)", ["a", "a ", "a  "]],
    ['text collate "C"', [1, "1", 1n]],
    ["timestamptz", ["2020-01-01T01:00+01:00", "2020-01-01T00:00Z", "2020-01-01T00:00:00.0Z"]],
  ];
  for (const [type, keys] of cases) {
    const ddl = `create table t (id ${type} primary key, n int)`;
    const applier = await tableFor(db.sql, ddl, { n: v.number() });
    unwrap(await applyPage(db.sql, applier, keys.map((key) => ({ key, to: add(1) }))));
    unwrap(await applyPage(db.sql, applier, [{ key: keys, to: add(1) }]));
    assertEquals([...await db.sql`select n from t`], [{ n: 4 }], type);
  }
});

Deno.test("in lanes, a key must be spelt as its column spells it", async () => {
  await using db = await testDatabase();
  const ddl = "create table t (id int primary key)";
  const applier = await tableFor(db.sql, ddl, {}, { lanes: { count: 2 } });
  const orders = ["1", "01", "1", "one"].map((key) => ({ key, to: {} }));
  assertEquals([...(await applySkipping(db.sql, applier, orders)).keys()], [1, 3]);
  assertEquals(await dump(db.sql), ["(1)"]);
});

Deno.test("a passing value too large for an index is that event's failure", async () => {
  await using db = await testDatabase();
  const ddl = `${column("text")}; create index on t (x)`;
  const applier = await tableFor(db.sql, ddl, { x: v.string() });
  const huge = Array.from({ length: 200 }, () => crypto.randomUUID()).join();
  const orders = [huge, "small"].map((x) => ({ key: 1, to: { x } }));
  assertEquals([...(await applySkipping(db.sql, applier, orders)).keys()], [0]);
});

Deno.test("camelCase fields find snake_case columns, whatever the client transforms", async () => {
  for (const transform of [postgres.camel, undefined]) {
    await using db = await testDatabase({ client: transform && { transform } });
    const applier = await tableFor(
      db.sql,
      "create table t (order_id text primary key, total_cents bigint, line_1 jsonb)",
      { totalCents: v.bigint(), line1: v.unknown() },
      { keyColumn: "orderId" },
    );
    const to = { totalCents: 1n, line1: { a_b: 1, cD: 2 } };
    unwrap(await applyPage(db.sql, applier, [{ key: "a", to }]));
    let seen;
    unwrap(await applyPage(db.sql, applier, [{ key: "a", to: (s: never) => void (seen = s) }]));
    assertEquals<unknown>(seen, to);
  }
});
