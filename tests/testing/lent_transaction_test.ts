// The same `apply` must come to the same end in memory and on PostgreSQL.
import { assertEquals, assertMatch } from "@std/assert";
import { err } from "neverthrow";
import * as v from "valibot";
import { eventStore, projectionStore, projector, runProjection } from "../../mod.ts";
import { projectorSpec } from "../../src/testing/mod.ts";
import { testDatabase, unwrap } from "../support/mod.ts";

const put = (tx, n) => tx`insert into numbers values (${n})`;
const ignore = () => {};
const REFUSED = /violates check/;

/** Name, what `apply` does with event 1, and the rows that it leaves or the error that it gives. */
const cases = [
  ["returns its query", ({ tx }) => put(tx, 1), [1]],
  ["runs a batch", ({ tx }) => tx.batch([put(tx, 1), put(tx, 2)]), [1, 2]],
  ["starts work and returns", ({ tx }) => void put(tx, 1).then(() => put(tx, 2)), [1, 2]],
  ["executes without awaiting", ({ tx }) => void put(tx, 1).execute(), [1]],
  ["uses a write as a fragment", ({ tx }) => tx`${put(tx, 1)} returning n`, [1]],
  ["leaves a fragment unused", ({ tx }) => void tx`and n = ${1}`, []],
  ["undoes a savepoint", async ({ tx }) => {
    await tx.savepoint(async (tx) => (await put(tx, 1), put(tx, -1))).catch(ignore);
    await tx.savepoint((tx) => [put(tx, 2)]);
  }, [2]],
  ["uses the outer tx in a savepoint that it undoes", ({ tx }) => {
    return tx.savepoint(async () => (await put(tx, 1), null.a)).catch(ignore);
  }, []],
  ["uses a savepoint's tx after undoing it", async ({ tx }) => {
    const { inner } = await tx.savepoint((inner) => Promise.reject({ inner })).catch((e) => e);
    await put(inner, 1);
  }, /has ended/],
  ["swallows an error in a savepoint", ({ tx }) => {
    return tx.savepoint((tx) => put(tx, -1).catch(ignore));
  }, REFUSED],
  ["swallows an error", ({ tx }) => put(tx, -1).catch(ignore), REFUSED],
  ["returns an Err", async ({ tx }) => (await put(tx, 1), err("no")), /: no\./],
  ["commits", ({ tx }) => tx`commit`, /transaction-control/],
  ["hides a rollback", ({ tx }) => tx.unsafe("select 1; rollback").catch(ignore), /control/],
  ["commits in a savepoint", ({ tx }) => tx.savepoint((tx) => tx`end`).catch(ignore), /control/],
  ["forgets to await", ({ tx }) => void put(tx, 1), /never ran it/],
  ["forgets a batch", ({ tx }) => void tx.batch([put(tx, 1)]), /never ran it/],
  ["returns an array", ({ tx }) => [put(tx, 1)], /never ran it/],
  ["sends undefined", ({ tx }) => put(tx, undefined), /Undefined values/],
  ["has no rollback", ({ tx }) => tx.rollback(), /not a function/],
  ["keeps tx for the next event", ({ tx }, later) => later(() => put(tx, 1).catch(ignore)), /over/],
];

function reply({ values }) {
  if (values[0] < 0) throw new Error("violates check");
}

Deno.test("the transaction in memory allows and refuses what the real one does", async (t) => {
  await using db = await testDatabase();
  const [store, destination] = [eventStore(db.sql), projectionStore(db.sql)];
  unwrap(await store.migrate());
  unwrap(await destination.migrate());
  await db.sql`create table numbers (n int check (n > 0))`;
  const log = [1, 2].map((data) => ({ type: "n", data }));
  unwrap(await store.append({ stream: "s", expect: 0, events: log }));

  for (const [name, act, expected] of cases) {
    await t.step(`apply ${name}`, async () => {
      let next;
      const definition = projector({
        name,
        selection: { id: "all" },
        events: { n: v.number() },
        apply: ({ data }, context) => data === 1 ? act(context, (f) => void (next = f)) : next?.(),
      });
      const memory = await projectorSpec(definition, { reply }).when(...log).run();
      const real = await runProjection(definition, { source: store.source("a"), destination });
      const rows = await db
        .sql`with gone as (delete from numbers returning n) table gone order by n`;
      const written = [memory.statements.map(({ values }) => values[0]), rows.map(({ n }) => n)];
      if (Array.isArray(expected)) {
        assertEquals(unwrap(memory.result), unwrap(real));
        return assertEquals(written, [expected, expected]);
      }
      assertEquals(written, [[], []]);
      for (const { error } of [memory.result, real]) {
        assertMatch(error.message, expected);
        assertEquals([error.kind, error.event.position], ["Application", 1]);
      }
    });
  }
});
