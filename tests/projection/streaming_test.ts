import { assertEquals, assertStringIncludes } from "@std/assert";
import { pipeline } from "node:stream/promises";
import { runProjection } from "@tidemark/postgres";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { record, recorder, setup } from "./setup.ts";

const ignore = () => {};
const fixture = (name) => new URL(`fixtures/${name}.sql`, import.meta.url);
const copyIn = (tx) => tx`copy effects (n) from stdin`.writable();
const drain = async (rows) => {
  for await (const _ of rows);
};

const uses = {
  "runs a file": (tx, event) => tx.file(fixture("record"), [event.data.n]),
  "iterates a cursor": async (tx, event) => {
    await drain(tx`select generate_series(1, 5)`.cursor(2));
    await record(tx, event);
  },
  "writes inside a cursor and leaves it early": async (tx, event) => {
    for await (const _ of tx`select generate_series(1, 5)`.cursor()) return record(tx, event);
  },
  "copies in": async (tx, { data }) => pipeline([`${data.n}\n`], await copyIn(tx)),
  "ends a copy and does not wait": async (tx, { data }) => {
    (await copyIn(tx)).end(`${data.n}\n`);
  },
  "copies out": async (tx, event) => {
    await drain(await tx`copy effects to stdout`.readable());
    await record(tx, event);
  },
  "leaves a copy unread": async (tx, event) => {
    await record(tx, event);
    await tx`copy (select generate_series(1, 100000)) to stdout`.readable();
  },
  "contains a failed copy in a savepoint": async (tx, event) => {
    await tx.savepoint(async (sp) => pipeline(["0\nx\n"], await copyIn(sp))).catch(ignore);
    await record(tx, event);
  },
};

Deno.test("files, cursors and COPY work on the lent tx", async (test) => {
  await using t = await setup();
  await t.add([1, 2]);
  for (const [name, use] of Object.entries(uses)) {
    await test.step(`apply ${name}`, async () => {
      await t.sql`truncate effects`;
      const apply = (event, { tx }) => use(tx, event);
      unwrap(await runProjection(recorder({ name, apply }), t.run));
      assertEquals(await t.effects(), [1, 2]);
    });
  }
});

const misuses = {
  "runs a file that commits": [(tx) => tx.file(fixture("commit")), "transaction-control"],
  "forgets to await a file": [(tx) => void tx.file(fixture("record"), [0]), "never ran"],
  "swallows a cursor's error": [
    (tx) => drain(tx`select 1 / generate_series(-2, 0)`.cursor()).catch(ignore),
    "division by zero",
  ],
  "swallows a copy's error": [
    async (tx) => pipeline(["x\n"], await copyIn(tx)).catch(ignore),
    "22P02",
  ],
  "swallows a copy's error inside a savepoint": [
    (tx) => tx.savepoint(async (sp) => pipeline(["x\n"], await copyIn(sp)).catch(ignore)),
    "25P02",
  ],
  "leaves a copy open": [async (tx) => void (await copyIn(tx)).write("0\n"), "COPY"],
  "throws during a copy": [async (tx) => {
    (await copyIn(tx)).write("0\n");
    throw new Error("boom");
  }, "boom"],
};

Deno.test("misuse of a file, a cursor or COPY fails its own event and no other", async (test) => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  for (const [name, [misuse, reason]] of Object.entries(misuses)) {
    await test.step(`apply ${name}`, async () => {
      await t.sql`truncate effects`;
      const apply = async (event, { tx }) => {
        await record(tx, event);
        if (event.data.n === 2) await misuse(tx);
      };
      const error = unwrapErr(await runProjection(recorder({ name, apply }), t.run), "Application");
      assertStringIncludes(error.message, reason);
      assertEquals([error.event.version, await t.effects()], [2, [1]]);
      unwrap(await runProjection(recorder({ name, apply, onError: () => "Skip" }), t.run));
      assertEquals(await t.effects(), [1, 3]);
    });
  }
});

Deno.test("a heartbeat that falls due during a COPY does not end the term", async () => {
  await using t = await setup();
  await t.add([1]);
  const apply = async (_, { tx }) =>
    pipeline(async function* () {
      yield "1\n";
      await until(async () =>
        (await t.sql`select from pg_stat_activity where datname = current_database()
          and query like 'copy%' and query_start < now() - interval '600 ms'`).length > 0
      );
    }, await copyIn(tx));
  unwrap(await runProjection(recorder({ apply }), { ...t.run, leadershipTimeoutMs: 2000 }));
  assertEquals(await t.effects(), [1]);
});
