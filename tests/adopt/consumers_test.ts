import { assertEquals } from "@std/assert";
import * as v from "valibot";
import {
  eventBus,
  foldProjector,
  projectionStore,
  runProjection,
  statement,
  statementProjector,
} from "@tidemark/postgres";
import { readStatus } from "../../src/operations/read_status.ts";
import { superviseProjections } from "../../src/operations/supervise/supervise_projections.ts";
import { events, quick, recorder } from "../projection/setup.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { adopted, interrupt, names, setup } from "./setup.ts";
import { soak } from "./soak.ts";
import { eventcore, terraskye } from "./tables.ts";

async function withDestination({ sql, store }) {
  const destination = projectionStore(sql);
  unwrap(await destination.migrate());
  await sql`create table effects (seq bigserial primary key, n int not null)`;
  return { source: store.source("adopted"), destination };
}

const effects = async (sql) => (await sql`select n from effects order by seq`).map(({ n }) => n);

for (const table of [eventcore, terraskye]) {
  Deno.test(`${table.name}: every kind of projector takes each row once, and status shows lag`, async () => {
    await using t = await adopted("a2 a1", table);
    const run = await withDestination(t);
    await t.sql`create table paths (stream text primary key, path text not null)`;
    const base = { selection: { id: "all" }, events };
    const projectors = [
      recorder(),
      statementProjector({
        ...base,
        name: "statements",
        statements: ({ data }) => [statement`insert into effects (n) values (${-data.n})`],
      }),
      foldProjector({
        ...base,
        name: "fold",
        table: "paths",
        keyColumn: "stream",
        state: v.object({ path: v.string() }),
        key: ({ stream }) => stream,
        evolve: (state, { data }) => ({ path: (state?.path ?? "") + data.n }),
      }),
    ];
    const lags = async () =>
      unwrap(await readStatus({ store: t.store, ...run })).projectors.map(({ lag }) => lag.events);
    for (const each of projectors) unwrap(await runProjection(each, run));
    await t.add("a3 a4");
    assertEquals(await lags(), [2, 2, 2]);
    for (const each of projectors) unwrap(await runProjection(each, run));
    assertEquals(await lags(), [0, 0, 0]);
    assertEquals(await effects(t.sql), [1, 2, -1, -2, 3, 4, -3, -4]);
    assertEquals((await t.sql`select path from paths`)[0].path, "1234");
  });

  Deno.test(`${table.name}: the bus delivers history, and a writer wakes it`, async () => {
    await using t = await adopted("a1 b1", table);
    await using bus = eventBus(t.store, { pollIntervalMs: 3_600_000 });
    const seen = [];
    unwrap(await bus.subscribe("mail", (event) => void seen.push(event)));
    await until(() => seen.length === 2);
    await Promise.all(["c1", "d1", "e1", "f1"].map((name) => t.add(name)));
    await until(() => seen.length === 6);
    assertEquals(names(seen).split(" ").sort().join(" "), "a1 b1 c1 d1 e1 f1");
    await until(async () =>
      unwrap(await readStatus({ store: t.store })).subscriptions[0].lag.events === 0
    );
  });

  Deno.test(`${table.name}: adoption under late commits and rollbacks loses and doubles nothing`, () =>
    soak(table, 3_000).then(() => {}));
}

Deno.test("a supervisor and a bus wait for unnumbered history, and then carry on", async () => {
  await using t = await setup();
  const run = await withDestination(t);
  await t.add("a1");
  await interrupt(t.store);
  await t.add("a2");
  unwrapErr(await runProjection(recorder(), run), "NotMigrated");
  unwrapErr(await readStatus({ store: t.store }), "NotMigrated");

  const waiting = new Set();
  const observer = {
    notify: ({ kind, consumer }) => kind === "Retrying" && waiting.add(consumer.kind),
  };
  const stop = new AbortController();
  const options = { ...run, observer, retry: quick, signal: stop.signal };
  const supervising = superviseProjections([recorder()], options);
  await using bus = eventBus(t.store, { observer });
  const errors = Array.fromAsync(bus.errors());
  const seen = [];
  unwrap(await bus.subscribe("mail", (event) => void seen.push(event)));
  unwrapErr(await bus.subscribe("late", () => {}, { startFrom: "end" }), "NotMigrated");
  await until(() => waiting.size === 2);
  await t.migrate();
  await until(async () => seen.length === 2 && (await effects(t.sql)).length === 2);
  stop.abort();
  unwrap(await supervising);
  await bus.close();
  assertEquals([names(seen), await effects(t.sql)], ["a1 a2", [1, 2]]);
  assertEquals((await errors)[0].kind, "NotMigrated");
});

Deno.test("an old subscription's position becomes a startFrom that misses nothing", async () => {
  // Ids 1 to 5. Id 2 waits for id 4, so position order is not id order.
  await using t = await adopted("b1 a2 b2 a1 b3");
  const open = await t.open();
  await t.add("c1", open);
  await t.add("d1");
  const starts = await Promise.all([0, 3, 4n, "7"].map((id) => t.store.startFrom(id)));
  await open`commit`;
  await using bus = eventBus(t.store);
  const seen = starts.map(() => []);
  for (const [index, start] of starts.entries()) {
    const handler = (event) => void seen[index].push(event);
    unwrap(await bus.subscribe(`s${index}`, handler, { startFrom: unwrap(start) }));
  }
  await until(() => seen.every((events) => events.at(-1)?.stream === "d"));
  assertEquals(seen.map(names), ["b1 b2 a1 a2 b3 c1 d1", "a1 a2 b3 c1 d1", "b3 c1 d1", "c1 d1"]);
});

Deno.test("without an order column there is no startFrom", async () => {
  await using t = await adopted("a1", eventcore);
  unwrapErr(await t.store.startFrom(1), "Configuration");
});
