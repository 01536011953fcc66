import { assertEquals, assertRejects, assertStringIncludes } from "@std/assert";
import postgres from "postgres";
import { eventStore, projectionStore, runProjection } from "@tidemark/postgres";
import { unwrap, unwrapErr } from "../support/mod.ts";
import { added, record, recorder, setup } from "./setup.ts";

const ignore = () => {};
const misuses = {
  "swallows an SQL error": [(tx) => tx`select 1 / 0`.catch(ignore), "division by zero"],
  "leaves a failing query running": [(tx) => void tx`select 1 / 0`.catch(ignore), "division"],
  "sends rollback": [(tx) => tx`rollback`.catch(ignore), "transaction-control"],
  "sends commit": [(tx) => tx`/* a /* b */ */ COMMIT and chain`, "transaction-control"],
  "hides commit behind another statement": [(tx) => tx.unsafe("select ';'; end"), "control"],
  "hides commit in a batch": [(tx) => tx.batch([tx`select 1`, tx`commit`]), "control"],
  "hides commit in a savepoint": [
    (tx) => tx.savepoint((sp) => sp`commit`).catch(ignore),
    "control",
  ],
  "sets a savepoint that could outlive its event": [(tx) => tx`savepoint a`, "control"],
  "rolls back one of two savepoints that overlap": [
    (tx) =>
      Promise.allSettled(
        [1, 0].map((by) => tx.savepoint((sp) => sp`insert into effects (n) values (1 / ${by})`)),
      ),
    "one at a time",
  ],
  "writes beside a savepoint that rolls back": [
    (tx) =>
      Promise.allSettled([
        tx.savepoint((sp) => sp`select 1 / 0`),
        tx`insert into effects (n) values (0)`,
      ]),
    "one at a time",
  ],
  "forgets to await an insert": [(tx) => void tx`insert into effects (n) values (0)`, "never ran"],
  "forgets to await a batch": [(tx) => void tx.batch([tx`delete from effects`]), "never ran"],
  "returns an array of queries": [(tx) => [tx`delete from effects`], "never ran"],
  "calls tx.rollback": [(tx) => tx.rollback(), "not a function"],
  "calls tx.prepare": [(tx) => tx.prepare("x"), "not a function"],
  "sends undefined": [(tx) => tx`select ${undefined}`.catch(ignore), "Undefined"],
};

Deno.test("misuse of the lent tx fails its own event and no other", async (test) => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  for (const [name, [misuse, reason]] of Object.entries(misuses)) {
    await test.step(`apply ${name}`, async () => {
      await t.sql`truncate effects`;
      const fired = [];
      const apply = async (event, { tx, afterCommit }) => {
        await record(tx, event);
        afterCommit(() => fired.push(event.data.n));
        if (event.data.n === 2) return await misuse(tx);
      };
      const error = unwrapErr(await runProjection(recorder({ name, apply }), t.run), "Application");
      assertStringIncludes(error.message, reason);
      assertEquals([error.event.version, await t.effects(), fired], [2, [1], [1]]);
      unwrap(await runProjection(recorder({ name, apply, onError: () => "Skip" }), t.run));
      assertEquals([await t.effects(), fired], [[1, 3], [1, 3]]);
    });
  }
});

Deno.test("a tx rejects once its event is over, and that event fails if it still can", async () => {
  await using t = await setup();
  await t.add([1, 2]);
  let kept;
  const apply = async (event, { tx }) => {
    if (event.data.n === 1) kept = tx;
    else await assertRejects(() => record(kept, event));
  };
  const error = unwrapErr(await runProjection(recorder({ apply }), t.run), "Application");
  assertEquals(error.event.version, 1);
  await assertRejects(() => kept`select 1`);
  assertEquals(await t.effects(), []);
});

Deno.test("savepoints, fragments and words that only look like control all work", async () => {
  await using t = await setup();
  await t.add([1, 2]);
  const apply = async (event, { tx }) => {
    await tx.savepoint(async (sp) => {
      await sp`insert into effects (n) values (0)`;
      await sp.savepoint((inner) => inner`insert into effects (n) values (0)`);
      await sp`select 1 / 0`;
    }).catch(ignore);
    const _unused = tx`and false`;
    const insert = tx`insert into effects ${tx({ n: event.data.n })} returning n`;
    await tx`with done as (${insert}) select 'x; commit', $$; rollback$$, case when true then 1 end`;
  };
  unwrap(await runProjection(recorder({ apply }), t.run));
  assertEquals(await t.effects(), [1, 2]);
});

Deno.test("writes that apply starts and does not await still belong to its event", async () => {
  await using t = await setup();
  await t.add([1, 2]);
  const apply = (event, { tx }) =>
    [event].forEach(async (each) => {
      await record(tx, each);
      await record(tx, each);
    });
  unwrap(await runProjection(recorder({ apply }), t.run));
  assertEquals(await t.effects(), [1, 1, 2, 2]);
});

Deno.test("the lent tx keeps the client's transforms and codecs, and progress ignores them", async () => {
  await using t = await setup();
  const sql = t.db.connect({
    transform: postgres.camel,
    types: { bigint: postgres.BigInt },
    max: 1,
  });
  sql.options.parsers[1184] = (text) => `patched ${text.slice(0, 4)}`;
  await t.add([1]);
  const rows = [];
  const apply = async (_, { tx }) =>
    rows.push(...await tx`select 7::int8 as big_one, '2001-02-03'::timestamptz as at`);
  const run = { source: eventStore(sql).source("primary"), destination: projectionStore(sql) };
  assertEquals(unwrap(await runProjection(recorder({ apply }), run)).position, 1);
  assertEquals(unwrap(await runProjection(recorder({ apply }), run)).processed, 0);
  assertEquals(rows, [{ bigOne: 7n, at: "patched 2001" }]);
});

Deno.test("an append through the lent tx commits or rolls back with its event", async () => {
  await using t = await setup();
  const outbox = eventStore(t.sql, { schema: "outbox" });
  unwrap(await outbox.migrate());
  await t.add([1, 2, 3]);
  const apply = async ({ data: { n } }, { tx }) => {
    unwrap(await outbox.append(added([n]), { tx }));
    if (n === 2) throw new Error("boom");
  };
  unwrap(await runProjection(recorder({ apply, onError: () => "Skip" }), t.run));
  assertEquals(unwrap(await outbox.readStream("s")).events.map(({ data }) => data.n), [1, 3]);
});

Deno.test("a temporary table left by an earlier event in the transaction fails no event", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  const apply = async (event, { tx }) => {
    await tx`create temp table scratch (n int) on commit drop`;
    await record(tx, event);
  };
  unwrap(await runProjection(recorder({ apply }), t.run));
  assertEquals(await t.effects(), [1, 2, 3]);
});

Deno.test("an append through the lent tx that apply forgets to await is never lost silently", async () => {
  await using t = await setup();
  const outbox = eventStore(t.sql, { schema: "outbox" });
  unwrap(await outbox.migrate());
  unwrap(await outbox.readStream("s"));
  await t.add([1]);
  const apply = (_, { tx }) => void outbox.append(added([1]), { tx });
  const result = await runProjection(recorder({ apply }), t.run);
  assertEquals(unwrap(await outbox.readStream("s")).version, result.isOk() ? 1 : 0);
});
