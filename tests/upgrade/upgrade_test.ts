import { assertEquals } from "@std/assert";
import { readdirSync, readFileSync } from "node:fs";
import { eventBus, runProjection } from "@tidemark/postgres";
import { testDatabase, until, unwrap } from "../support/mod.ts";
import { createTables, ODD_TEXT, sample } from "./sample.ts";

const folder = new URL("./fixtures/", import.meta.url);

async function open(fixture) {
  const db = await testDatabase();
  await db.connect({ max: 1 }).unsafe(readFileSync(new URL(fixture, folder), "utf8"));
  await sample(db.sql).migrate();
  return db;
}

async function definitions(sql) {
  const rows = await sql`
    with ours as (select oid from pg_namespace where nspname in ('tidemark', 'adopted'))
    select pg_get_functiondef(oid) from pg_proc where pronamespace in (table ours)
    union all
    select pg_get_indexdef(oid) from pg_class where relnamespace in (table ours) and relkind = 'i'
    union all
    select pg_get_triggerdef(oid) from pg_trigger where not tgisinternal
    union all
    select concat_ws(' ', table_schema, table_name, column_name, data_type, is_nullable)
    from information_schema.columns where table_schema in ('tidemark', 'adopted')
    order by 1`.values();
  return rows.flat();
}

for (const fixture of readdirSync(folder)) {
  Deno.test(`a database from ${fixture} opens whole, and every consumer goes on`, async () => {
    await using db = await open(fixture);
    const app = sample(db.sql);
    const effects = async (name) =>
      (await db.sql`select n, replaying from effects where projector = ${name} order by n`)
        .map(({ n, replaying }) => replaying ? `${n} again` : n);

    const { events, version } = unwrap(await app.store.readStream("a"));
    assertEquals([version, events[0].data.note, events[0].metadata], [2, ODD_TEXT, {
      by: "sample",
    }]);
    assertEquals(unwrap(await app.command()).position, 5);
    const sixth = [{ type: "added", data: { n: 6 } }];
    unwrap(await app.store.append({ stream: "a", expect: 2, events: sixth }));

    unwrap(await runProjection(app.recorder("half-way"), app.native));
    assertEquals(await effects("half-way"), [1, 3, 4, 5, 6]);
    unwrap(await app.destination.redriveDeadLetters(app.recorder("half-way"), "all"));
    assertEquals(await effects("half-way"), [1, 2, 3, 4, 5, 6]);

    unwrap(await runProjection(app.recorder("was-reset"), app.native));
    assertEquals(await effects("was-reset"), ["1 again", "2 again", "3 again", 4, 5, 6]);

    await app.insertForeign(4);
    unwrap(await runProjection(app.recorder("foreign"), app.foreign));
    assertEquals(await effects("foreign"), [1, 2, 3, 4]);

    await using bus = eventBus(app.store);
    const mailed = [];
    unwrap(await bus.subscribe("mail", ({ data }) => mailed.push(data.n)));
    await until(() => mailed.includes(6));
    assertEquals(mailed, [4, 5, 6]);
  });

  // This fails when a released migration is edited instead of followed by a new one.
  Deno.test(`a database from ${fixture} migrates to the schema of a new one`, async () => {
    await using old = await open(fixture);
    await using fresh = await testDatabase();
    await createTables(fresh.sql);
    await sample(fresh.sql).migrate();
    assertEquals(await definitions(old.sql), await definitions(fresh.sql));
  });
}
