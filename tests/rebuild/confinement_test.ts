import { assertEquals, assertMatch } from "@std/assert";
import { unwrap, unwrapErr } from "../support/mod.ts";
import { setup, totals } from "./setup.ts";

const more = `create table audit (n integer);
  create function bump() returns void language plpgsql set search_path = public
    as 'begin update totals set total = total + 1; end';
  create function note() returns trigger language plpgsql
    as 'begin insert into audit values (1); return null; end'`;

Deno.test("SQL that reaches past the new tables is refused, and onError never hears of it", async (t) => {
  await using db = await setup({ more });
  const heard = [];
  const onError = ({ error }) => (heard.push(error), "Skip");
  const duplicate = (tx) => tx`insert into public.totals values ('s-0', 1)`;
  const trigger = "trigger noting after insert on totals";
  const cases = {
    "a write to a qualified live table": [(tx) => tx`update public.totals set total = 0`],
    "a truncate of one": [(tx) => tx`truncate public.totals`],
    "a read of one": [(tx) => tx`select from public.totals`],
    "a read that then throws": [(tx) => tx`select from public.totals`.then(([row]) => row.a.b)],
    "a write that breaks its constraint": [duplicate],
    "the same in a savepoint": [(tx) => tx.savepoint(duplicate).catch(() => {})],
    "a write to a column that it lacks": [(tx) => tx`update public.totals set added = 1`],
    "a write to an undeclared table": [(tx) => tx`insert into audit values (1)`],
    "a function with its own search path": [(tx) => tx`select bump()`],
    "a changed search path": [(tx) => tx`set local search_path = public`],
    "a trigger": [() => {}, `create ${trigger} for each row execute function note()`],
    "a deferred trigger": [
      () => {},
      `create constraint ${trigger} initially deferred for each row execute function note()`,
    ],
  };
  for (const [name, [stray, alter]] of Object.entries(cases)) {
    await t.step(name, async () => {
      const projector = totals({ before: (_, { tx }) => stray(tx), onError });
      const { message } = unwrapErr(await db.rebuild(projector, { alter }), "Configuration");
      assertMatch(message, /without a schema/);
      assertEquals([heard, await db.sum(), await db.value("table audit")], [[], 20, undefined]);
    });
  }
});

Deno.test("other tables may be read, and the new tables' own errors go to onError", async () => {
  await using db = await setup({ more });
  const before = async ({ position }, { tx }) => {
    await tx`select from audit for share`;
    await tx`create temporary table if not exists scratch ()`;
    if (position === 5) await tx`insert into totals values ('s-0', 1)`;
  };
  const { skipped } = unwrap(await db.rebuild(totals({ before, onError: () => "Skip" })));
  assertEquals([skipped, await db.sum()], [1, 19]);
});
