import { assert, assertEquals, assertMatch } from "@std/assert";
import * as v from "valibot";
import { foldApplier } from "../../src/projection/fold/fold_applier.ts";
import { testDatabase, unwrap, unwrapErr } from "../support/mod.ts";
import { add, obedient } from "./orders.ts";
import { applyPage, applySkipping, dump, tableFor } from "./setup.ts";

const n = v.number();
const PLAIN = "create table t (id int primary key, n int)";

Deno.test("a table that does not fit is named at the start, with its column", async () => {
  await using db = await testDatabase();
  const cases: [ddl: string, v.ObjectEntries, RegExp][] = [
    ["", { n }, /does not exist/],
    ["create view t as select 1 as id, 1 as n", { n }, /must be a table/],
    [`${PLAIN}; create table child () inherits (t)`, { n }, /inherit/],
    ["create table t (key int primary key, n int)", { n }, /no column "id"/],
    ["create table t (id int, n int, primary key (id, n))", { n }, /"id" needs a primary key/],
    ["create table t (id int unique deferrable, n int)", { n }, /"id" needs a primary key/],
    ["create table t (id interval primary key, n int)", { n }, /key column "id" \(interval\)/],
    [PLAIN, { total: n }, /no column for state field "total"/],
    [PLAIN, { id: n }, /"id" is the key/],
    [PLAIN, { n: v.date() }, /"n" \(integer\) cannot hold state field "n" \(Date\)/],
    [PLAIN, { n: v.array(n) }, /"n" \(integer\) cannot hold/],
    [PLAIN, { n: v.union([n, v.string()]) }, /"n" \(integer\) cannot hold/],
    ["create table t (id int primary key, n jsonb)", { n: v.object({ at: v.date() }) }, /"n"/],
    ["create table t (id int primary key, n int, m int not null)", { n }, /"m" is NOT NULL/],
    ["create table t (id int primary key, n int generated always as identity)", { n }, /generated/],
  ];
  for (const [ddl, fields, expected] of cases) {
    await db.sql.unsafe(`drop schema public cascade; create schema public; ${ddl}`);
    const { message } = unwrapErr(await foldApplier(db.sql, obedient(fields)), "Configuration");
    assertMatch(message, /^Projector "obedient" cannot fold into table "t": /);
    assertMatch(message, expected);
  }
});

Deno.test("a table's name is read as SQL reads it, and is never run", async () => {
  await using db = await testDatabase();
  const table = `App."Odd ""$1'; Name"`;
  const applier = await tableFor(
    db.sql,
    `create schema app; create table ${table} ("The Key" text primary key, "a""b" int)`,
    { 'a"b': n },
    { table, keyColumn: "The Key" },
  );
  unwrap(await applyPage(db.sql, applier, [{ key: "k", to: { 'a"b': 1 } }]));
  assertEquals(await dump(db.sql, table), ["(k,1)"]);
  for (const table of ["t; drop schema app", "a.b.c", "a.b.c.d"]) {
    const { message } = unwrapErr(await foldApplier(db.sql, obedient({}, { table })));
    assertMatch(message, /not a table's name/);
  }
});

Deno.test("the table is found through the search path of each transaction", async () => {
  await using db = await testDatabase({ client: { max: 1 } });
  const ddl =
    `${PLAIN}; create schema shadow; create table shadow.t (id int primary key, n numeric)`;
  const applier = await tableFor(db.sql, ddl, { n });
  unwrap(await applyPage(db.sql, applier, [{ key: 1, to: add(1) }]));
  const orders = [{ key: 1, to: add(0.5) }];
  unwrap(await applyPage(db.sql, applier, orders, (tx) => tx`set local search_path = shadow`));
  unwrap(await applyPage(db.sql, applier, [{ key: 1, to: add(1) }]));
  assertEquals([await dump(db.sql), await dump(db.sql, "shadow.t")], [["(1,2)"], ["(1,0.5)"]]);
});

Deno.test("a constraint or a label added during a run counts from then on", async () => {
  await using db = await testDatabase();
  const applier = await tableFor(
    db.sql,
    "create type mood as enum ('glad'); create table t (id mood primary key, n int)",
    { n },
  );
  await db.sql`alter type mood add value 'sad'`;
  unwrap(await applyPage(db.sql, applier, [{ key: "sad", to: add(1) }]));
  await db.sql`alter table t add check (n >= 0)`;
  const orders = [{ key: "sad", to: add(-2) }, { key: "sad", to: add(5) }];
  assertEquals([...(await applySkipping(db.sql, applier, orders)).keys()], [0]);
  assertEquals(await dump(db.sql), ["(sad,6)"]);
});

Deno.test("a missing privilege or a dropped column is no event's failure", async () => {
  await using db = await testDatabase();
  const applier = await tableFor(db.sql, `${PLAIN}; grant usage on schema public to public`, { n });
  const orders = [{ key: 1, to: add(1) }];
  await db.sql`grant select, update on t to pg_monitor`;
  const denied = await applyPage(db.sql, applier, orders, (tx) => tx`set local role pg_monitor`);
  assertMatch(unwrapErr(denied, "Configuration").message, /permission denied/);
  await db.sql`alter table t drop column n`;
  unwrapErr(await applyPage(db.sql, applier, orders), "Configuration");
});

Deno.test("an ordinary table takes one read and one write for a page", async () => {
  const sent: string[] = [];
  await using db = await testDatabase({ client: { debug: (_, text) => void sent.push(text) } });
  const applier = await tableFor(
    db.sql,
    `create table t (serial serial primary key, id int unique, n int check (n > 0));
     create index on t (n) where n > 5; insert into t (id, n) values (0, 1), (1, 1), (2, 1)`,
    { n },
  );
  sent.length = 0;
  const orders = Array.from({ length: 300 }, (_, at) => ({ key: at % 3, to: add(1) }));
  unwrap(await applyPage(db.sql, applier, orders));
  assertEquals(sent.filter((text) => /from t t |^(update|insert|delete)/.test(text)).length, 2);
  assertEquals(await dump(db.sql), ["(1,0,101)", "(2,1,101)", "(3,2,101)"]);
});

Deno.test("plans made for an empty table never scan it once it has grown", async () => {
  await using db = await testDatabase({
    client: { max: 1 },
    settings: { plan_cache_mode: "force_generic_plan" },
  });
  const applier = await tableFor(db.sql, `${PLAIN} with (autovacuum_enabled = off)`, { n });
  await db.sql`vacuum analyze t`;
  const cycle = async () => {
    for (const to of [add(1), add(1), null]) {
      unwrap(await applyPage(db.sql, applier, [{ key: [-1, -2], to }]));
    }
  };
  await cycle();
  await db.sql`insert into t select generate_series(1, 5000), 0`;
  const read = await db.sql.begin(async (tx) => {
    const count = async () => {
      const [{ rows }] = await tx`select (seq_tup_read + idx_tup_fetch)::int as rows
        from pg_stat_xact_user_tables where relname = 't'`;
      return rows;
    };
    const before = await count();
    const inside = { begin: (work: (tx: unknown) => unknown) => work(tx), options: db.sql.options };
    for (const to of [add(1), add(1), null]) {
      unwrap(await applyPage(inside as never, applier, [{ key: [-1, -2], to }]));
    }
    return await count() - before;
  });
  assert(read < 50, `${read} rows were read`);
});
