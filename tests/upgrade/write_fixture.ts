// Writes this version's fixture. Run it once for a release that changes a migration, with PG_BIN at
// the oldest supported PostgreSQL: deno run -A tests/upgrade/write_fixture.ts
import postgres from "postgres";
import { eventBus, resetProjection, runProjection } from "@tidemark/postgres";
import manifest from "../../package.json" with { type: "json" };
import { run } from "../../tools/run.ts";
import { throwawayPostgres } from "../../tools/throwaway_postgres.ts";
import { until, unwrap } from "../support/mod.ts";
import { createTables, ODD_TEXT, sample } from "./sample.ts";

await using server = await throwawayPostgres();
const sql = postgres(server.url, { onnotice() {} });
const app = sample(sql);
const add = async (stream, data, metadata?) =>
  unwrap(
    await app.store.append({ stream, expect: "any", events: [{ type: "added", data, metadata }] }),
  );

await createTables(sql);
await app.insertForeign(1);
await app.migrate();
await app.insertForeign(2);
unwrap(await runProjection(app.recorder("foreign"), app.foreign));
await app.insertForeign(3);

await add("a", { n: 1, note: ODD_TEXT }, { by: "sample" });
await add("b", { n: 2 });
await add("a", { n: 3 });
unwrap(await runProjection(app.recorder("half-way", 2), app.native));
unwrap(await runProjection(app.recorder("was-reset"), app.native));
unwrap(await resetProjection(app.recorder("was-reset"), app.native));
const bus = eventBus(app.store);
unwrap(await bus.subscribe("mail", () => {}));
await until(async () => unwrap(await bus.list())[0].position === 3);
await bus.close();
await add("b", { n: 4 });
unwrap(await app.command());
await sql.end();

const dump = await run(`${server.bin}/pg_dump`, ["--inserts", "--no-owner", server.url]);
// Lines that start with a backslash are for psql alone.
const file = new URL(`./fixtures/${manifest.version}.sql`, import.meta.url);
await Deno.writeTextFile(file, `${dump.replace(/^\\(un)?restrict .*\n?/gm, "").trim()}\n`);
