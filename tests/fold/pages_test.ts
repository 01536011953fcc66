import { assert, assertEquals } from "@std/assert";
import fc from "fast-check";
import * as v from "valibot";
import { testDatabase } from "../support/mod.ts";
import { add, type Order } from "./orders.ts";
import { applySkipping, dump, tableFor } from "./setup.ts";

const text = fc.oneof(
  fc.string({ unit: fc.constantFrom(...'ab ,"\\{}é😀\n'), maxLength: 4 }),
  fc.constantFrom("NULL", "null", "\0", "\ud800"),
);
const decimal = fc.oneof(
  fc.stringMatching(/^[+-]?\d{1,4}(\.\d{0,2}0?)?(e-?[0-2])?$/),
  fc.constantFrom("-0.00", ".5", "0.001", "NaN", "1e30"),
);
const number = fc.oneof(
  fc.integer({ min: -9999, max: 9999 }).map((cents) => cents / 100),
  fc.double({ noNaN: true }),
  fc.constantFrom(-0, 1e-7, 0.1 + 0.2, 2 ** 31),
);
const date = fc.oneof(
  fc.date({ min: new Date("0001-01-01Z"), max: new Date("9999-12-31Z") }),
  fc.integer({ min: -40_000, max: 40_000 }).map((days) => new Date(days * 86_400_000)),
);
const iso = fc.stringMatching(
  /^(18|20)\d\d-0[1-9]-[0-3]\dT1\d:3\d:0\d(\.\d{1,7})?(Z|\+05:30|-08)$/,
);
const json = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }),
  fc.dictionary(fc.oneof(text, fc.constantFrom("10", "2", "__proto__", "\uffff")), number),
);
const listOf = (item: fc.Arbitrary<unknown>) => fc.array(fc.option(item), { maxLength: 3 });
const list = (item: v.GenericSchema) => v.array(v.nullable(item));

const columns: [type: string, schema: v.GenericSchema, values: fc.Arbitrary<unknown>][] = [
  ["bigint", v.bigint(), fc.bigInt(-(2n ** 63n) - 1n, 2n ** 63n)],
  ["bigint", v.number(), fc.oneof(fc.maxSafeInteger(), number)],
  ["smallint", v.string(), decimal],
  ["numeric", v.string(), decimal],
  ["numeric", v.number(), number],
  ["numeric(5,2)", v.string(), decimal],
  ["numeric(5,2)", v.number(), number],
  ["numeric(30,1)", v.bigint(), fc.bigInt(-(10n ** 29n), 10n ** 29n)],
  ["real", v.number(), number],
  ["double precision", v.number(), number],
  ["boolean", v.boolean(), fc.boolean()],
  ["timestamptz", v.date(), date],
  ["timestamptz(0)", v.date(), date],
  ["timestamptz", v.string(), iso],
  ["timestamptz(4)", v.string(), iso],
  ["timestamp", v.date(), date],
  ["date", v.date(), date],
  ["date", v.string(), iso.map((time) => time.slice(0, 10))],
  ["text", v.pipe(v.string(), v.transform((given) => `${given}!`)), text],
  ["char(3)", v.string(), text],
  ["varchar(3)", v.string(), text],
  ["uuid", v.string(), fc.mixedCase(fc.uuid())],
  ["mood", v.string(), fc.constantFrom("glad", "sad", "odd")],
  ["inet", v.string(), fc.constantFrom("10.0.0.1", "10.0.0.0/8", "10.0.0.1/32", "x")],
  ["bytea", v.instance(Uint8Array), fc.uint8Array({ maxLength: 4 })],
  ["json", v.unknown(), json],
  ["jsonb", v.unknown(), json],
  ["text[]", list(v.string()), listOf(text)],
  ["char(3)[]", list(v.string()), listOf(text)],
  ["numeric(5,2)[]", list(v.string()), listOf(decimal)],
  ["real[]", list(v.number()), listOf(number)],
  ["timestamptz[]", list(v.date()), listOf(date)],
  ["jsonb[]", list(v.unknown()), listOf(json)],
  ["time(0)[]", list(v.string()), listOf(fc.constantFrom("10:00:00", "10:00:00.5"))],
];

const show = (value: unknown) => Deno.inspect(value, { depth: 9, breakLength: Infinity });

Deno.test("the table does not depend on where pages fall, for any type of column", async (t) => {
  await using db = await testDatabase({
    settings: {
      timezone: "Asia/Kathmandu",
      datestyle: "German",
      extra_float_digits: -3,
      bytea_output: "escape",
    },
  });
  for (const [type, schema, values] of columns) {
    await t.step(`${type} as ${schema.expects}`, async () => {
      const applier = await tableFor(
        db.sql,
        `create type mood as enum ('glad', 'sad');
         create table t (id int primary key, x ${type}, seen text not null)`,
        { x: v.nullish(schema), seen: v.string() },
      );
      // `seen` records exactly what each `evolve` was handed, so no difference can be written over.
      const order = fc.record({
        key: fc.constantFrom(1, 1, 1, 2, [1, 2], null),
        to: fc.oneof(
          {
            weight: 12,
            arbitrary: fc.oneof({ weight: 8, arbitrary: values }, fc.constantFrom(null, undefined))
              .map((x) => (state?: { x: unknown; seen: string }) => ({
                x,
                seen: `${state?.seen} ${show(state?.x)}`,
              })),
          },
          fc.constantFrom(null, undefined),
        ),
      }) as fc.Arbitrary<Order>;
      let stored = 0;
      const run = async (orders: Order[], size: number) => {
        await db.sql`delete from t`;
        const failures = await applySkipping(db.sql, applier, orders, size);
        stored += (await db.sql`select from t where x is not null`).length;
        return { failures, rows: await dump(db.sql) };
      };
      await fc.assert(
        fc.asyncProperty(
          fc.array(order, { minLength: 10, maxLength: 14 }),
          fc.integer({ min: 3, max: 14 }),
          async (orders, size) => assertEquals(await run(orders, size), await run(orders, 1)),
        ),
        { seed: 4, endOnFailure: true, numRuns: Number(Deno.env.get("FOLD_RUNS") ?? 4) },
      );
      assert(stored > 0, "every value was refused");
    });
  }
});

const TRIGGER = (body: string, when: string) =>
  `create function react() returns trigger language plpgsql as $$ begin ${body}; end $$;
   create trigger react ${when} for each row execute function react()`;

const tables: Record<string, string> = {
  "a check": "create table t (id int primary key, n int check (n >= 0), check (id + n <> 4))",
  "a check that raises": "create table t (id int primary key, n int check (6 / n < 9))",
  "a check on another column": "create table t (id int primary key, n int, cap int default 2, " +
    "check (n <= cap))",
  "a domain": "create domain small as int check (value < 3); " +
    "create table t (id int primary key, n small)",
  "a generated column": "create table t (id int primary key, n int, " +
    "part int generated always as (6 / n) stored)",
  "a unique column": "create table t (id int primary key, n int unique)",
  "a deferred unique column":
    "create table t (id int primary key, n int unique initially deferred)",
  "an exclusion constraint": "create table t (id int primary key, n int, exclude (n with =))",
  "an expression index": "create table t (id int primary key, n int); create index on t ((6 / n))",
  "a partial index": "create table t (id int primary key, n int); " +
    "create index on t (id) where 6 / n > 1",
  "a foreign key": "create table p as select generate_series(0, 2) as n; " +
    "alter table p add unique (n); create table t (id int primary key, n int references p (n))",
  "a deferred cascade onto itself": "create table t (id int primary key, " +
    "n int references t on delete cascade initially deferred)",
  "a missing partition": "create table t (id int primary key, n int) partition by list (id); " +
    "create table t1 partition of t for values in (1); " +
    "create table t2 partition of t (check (n > 0)) for values in (2)",
  "a trigger that changes the row": "create table t (id int primary key, n int check (n < 6)); " +
    TRIGGER("new.n := new.n * 2; return new", "before insert or update on t"),
  "a trigger that changes other rows": "create table t (id int primary key, n int check (n < 4));" +
    TRIGGER("update t set n = n + 1; return null", "after insert or delete on t"),
};

Deno.test("a passing state that the table would refuse is that event's failure", async (t) => {
  await using db = await testDatabase();
  const order = fc.record({
    key: fc.constantFrom<Order["key"]>(1, 2, 3, [2, 1]),
    to: fc.constantFrom(add(1), add(2), add(-1), add(-2), add(3), null),
  });
  for (const [name, ddl] of Object.entries(tables)) {
    await t.step(name, async () => {
      const applier = await tableFor(db.sql, ddl, { n: v.number() });
      let failed = 0;
      const run = async (orders: Order[], size: number) => {
        await db.sql`truncate t`;
        const failures = await applySkipping(db.sql, applier, orders, size);
        failed += failures.size;
        return { failures, rows: await dump(db.sql) };
      };
      await fc.assert(
        fc.asyncProperty(
          fc.array(order, { minLength: 12, maxLength: 16 }),
          async (orders) => assertEquals(await run(orders, orders.length), await run(orders, 1)),
        ),
        { seed: 4, endOnFailure: true, numRuns: Number(Deno.env.get("FOLD_RUNS") ?? 4) },
      );
      assert(failed > 0, "the table refused nothing");
    });
  }
});
