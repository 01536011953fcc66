// Adopts a table while plain-SQL writers commit late and roll back, projects it, and checks that
// every row took effect once and in stream order. Usage: deno task example tests/adopt/soak.ts [rows]
import { assert, assertEquals } from "@std/assert";
import { setTimeout as sleep } from "node:timers/promises";
import * as v from "valibot";
import { foldProjector, projectionStore, runProjection } from "@tidemark/postgres";
import { until, unwrap } from "../support/mod.ts";
import { setup } from "./setup.ts";
import { eventcore, series, terraskye } from "./tables.ts";

const WRITERS = 4;

const streams = foldProjector({
  name: "streams",
  selection: { id: "all" },
  events: { added: v.object({ n: v.number() }) },
  table: "streams",
  keyColumn: "stream",
  state: v.object({ events: v.number(), misplaced: v.number() }),
  key: ({ stream }) => stream,
  evolve: ({ events, misplaced } = { events: 0, misplaced: 0 }, { version }) => ({
    events: events + 1,
    misplaced: misplaced + Number(version !== events + 1),
  }),
});

export async function soak(table, rows: number) {
  await using t = await setup(table);
  const { sql, store } = t;
  const from = table.layout.table;
  const destination = projectionStore(sql);
  unwrap(await destination.migrate());
  await sql`create table streams (stream text primary key, events int, misplaced int)`;
  // The order column disagrees with the versions.
  await sql.unsafe(table.insert(`${series(rows, rows / 100)} order by i + hashint4(i) % ${rows}`));

  const tally = { committed: 0, rolledBack: 0, longestInsertMs: 0 };
  let writing = true;
  // Each writer has its own streams, which have history, and adds two versions the wrong way round.
  async function write(writer: number) {
    const tx = t.db.connect({
      max: 1,
      connection: { synchronous_commit: writer === 0 ? "off" : "on" },
    });
    const versions = new Map();
    for (let turn = 0; writing; turn++) {
      const stream = `s${writer + WRITERS * (turn % 5)}`;
      const version = versions.get(stream) ?? 100;
      const row = (step: number) => `('${stream}', ${version + step}, 'added', '{"n":0}')`;
      await tx`begin`;
      for (const values of turn % 2 ? [[row(2), row(1)]] : [row(2), row(1)]) {
        const began = performance.now();
        await tx.unsafe(table.insert(`values ${values}`));
        tally.longestInsertMs = Math.max(tally.longestInsertMs, performance.now() - began);
      }
      await sleep(turn % 7 === writer ? 120 : Math.random() * 10);
      const commits = turn % 3 !== 2;
      await tx.unsafe(commits ? "commit" : "rollback");
      if (commits) versions.set(stream, version + 2);
      tally[commits ? "committed" : "rolledBack"] += 2;
    }
  }
  const writers = Promise.all(Array.from({ length: WRITERS }, (_, writer) => write(writer)));
  const run = { source: store.source("soak"), destination };
  const timed = async (work) => {
    const began = performance.now();
    return (await work(), Math.round(performance.now() - began));
  };
  let adoptMs, projectMs;
  try {
    await until(() => tally.rolledBack > 0);
    adoptMs = await timed(async () => unwrap(await store.migrate({ giveUpAfterMs: 60_000 })));
    projectMs = await timed(async () => unwrap(await runProjection(streams, run)));
    const stop = new AbortController();
    const following = runProjection(streams, { ...run, mode: "continuous", signal: stop.signal });
    const enough = tally.committed + Math.max(100, rows / 500);
    await until(() => tally.committed >= enough).finally(() => stop.abort());
    unwrap(await following);
  } finally {
    writing = false;
    await writers;
  }
  unwrap(await runProjection(streams, run));

  const wrong = await sql`
    select * from (select stream_id as stream, count(*) from ${sql(from)} group by 1) stored
    full join streams using (stream) where count is distinct from events or misplaced > 0 limit 5`;
  assertEquals([...wrong], []);
  const [{ projected }] = await sql`select sum(events)::int as projected from streams`;
  assert(projected === rows + tally.committed);
  return { layout: table.name, projected, ...tally, adoptMs, projectMs };
}

if (import.meta.main) {
  for (const table of [eventcore, terraskye]) {
    console.log(await soak(table, Number(Deno.args[0] ?? 1_000_000)));
  }
}
