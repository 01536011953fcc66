// Appends a log with concurrent writers, projects it, and shows that the read model survives a
// second run and a replay unchanged. Usage: deno task demo [events.jsonl]

import { deepStrictEqual } from "node:assert";
import { resolve } from "node:path";
import process from "node:process";
import { SingleBar } from "cli-progress";
import postgres from "postgres";
import * as v from "valibot";
import {
  eventStore,
  type Notice,
  projectionStore,
  replayProjection,
  runProjection,
  statement,
  statementProjector,
} from "@tidemark/postgres";
import { must } from "../must.ts";
import { type Entry, readLog } from "./read_log.ts";
import { sampleLog } from "./sample_log.ts";

const WRITERS = 32;

const sql = postgres(process.env.DATABASE_URL!);
const store = eventStore(sql);
const destination = projectionStore(sql);

try {
  const [file] = process.argv.slice(2);
  await demo(file ? await readLog(resolve(process.env.INIT_CWD ?? ".", file)) : sampleLog(5000));
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  await sql.end();
}

async function demo(log: Entry[]): Promise<void> {
  must(await store.migrate());
  must(await destination.migrate());
  await sql`create table streams (stream text primary key, events int not null, path bytea)`;
  await sql`create table types (type text primary key, events int not null)`;

  // Neither statement is idempotent, so an event applied twice, or never, would show.
  const paths = statementProjector({
    name: "paths",
    selection: { id: "everything" },
    events: Object.fromEntries(log.map(({ type }) => [type, v.unknown()])),
    tables: ["streams", "types"],
    statements: ({ stream, type }) => [
      statement`insert into streams values (${stream}, 1, sha256(convert_to(${type}, 'utf8')))
        on conflict (stream) do update
        set events = streams.events + 1, path = sha256(streams.path || excluded.path)`,
      statement`insert into types values (${type}, 1)
        on conflict (type) do update set events = types.events + 1`,
    ],
  });
  const project = (label: string, run: typeof replayProjection): Promise<unknown> =>
    withBar(label, log.length, async (advance) => {
      const notify = (notice: Notice): void => {
        if (notice.kind === "Progressed") advance(notice.events);
      };
      must(await run(paths, { source: store.source("demo"), destination, observer: { notify } }));
    }).then(totals);

  await withBar("Append", log.length, (advance) => appendAll(log, advance));
  const first = await project("Project", runProjection);
  const again = must(await runProjection(paths, { source: store.source("demo"), destination }));
  const second = await totals();
  const replayed = await project("Replay", replayProjection);

  console.table([...await sql`select * from types order by events desc, type limit 20`]);
  console.table({ "first run": first, "second run": second, "replay": replayed });
  deepStrictEqual([again.processed, second, replayed], [0, first, first]);
  console.log("A second run applied nothing, and a replay gave the same read model.");
}

// Writers take whole streams from one queue, so streams interleave and each keeps its order.
async function appendAll(log: Entry[], advance: (events: number) => void): Promise<void> {
  const queue = Map.groupBy(log, ({ stream }) => stream).values();
  await Promise.all(Array.from({ length: WRITERS }, async () => {
    for (const entries of queue) {
      for (const [version, { stream, type, data }] of entries.entries()) {
        must(await store.append({ stream, expect: version, events: [{ type, data }] }));
        advance(1);
      }
    }
  }));
}

async function totals(): Promise<unknown> {
  const [row] = await sql`
    select sum(events)::int as events, count(*)::int as streams,
      (select count(*)::int from types) as types, count(distinct path)::int as "distinct paths"
    from streams`;
  return row;
}

async function withBar(
  label: string,
  total: number,
  work: (advance: (events: number) => void) => Promise<void>,
): Promise<void> {
  const format = `${label.padEnd(8)} {bar} {value}/{total} events`;
  const bar = new SingleBar({ format, noTTYOutput: true });
  bar.start(total, 0);
  await work((events) => bar.increment(events)).finally(() => bar.stop());
}
