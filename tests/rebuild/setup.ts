import { projectionStore } from "../../src/operations/projection_store.ts";
import { rebuildProjection } from "../../src/operations/rebuild/rebuild_projection.ts";
import { runProjection } from "../../src/projection/run_projection.ts";
import { range, setup as storeSetup } from "../store/setup.ts";
import { gate, unwrap } from "../support/mod.ts";
import { totals } from "./fixtures/totals.ts";

export { add, base, totals } from "./fixtures/totals.ts";
export { open, range } from "../store/setup.ts";

const TOTALS = "create table totals (stream text primary key, total integer not null)";

/** A store with `count` events, each of which adds 1, and a `live` projector that has run them. */
export async function setup(
  { ddl = TOTALS, more = "", count = 20, live = totals(), ...rest } = {},
) {
  const db = await storeSetup(rest);
  const { sql, store, source } = db;
  const destination = projectionStore(sql);
  unwrap(await destination.migrate());
  await sql.unsafe(`${ddl}; ${more}`);
  const options = { source, destination };
  let appended = 0;
  async function append(count: number) {
    const streams = range(count).map(() => `s-${appended++ % 10}`);
    const writes = [...new Set(streams)].map((stream) => ({
      stream,
      expect: "any",
      events: streams.filter((each) => each === stream).map(() => ({
        type: "added",
        data: { n: 1 },
      })),
    }));
    return unwrap(await store.append(writes));
  }
  if (count > 0) await append(count);
  if (live) unwrap(await runProjection(live, options));
  const value = async (text: string) => (await sql.unsafe(text).values())[0]?.[0];
  return {
    ...db,
    destination,
    options,
    append,
    value,
    sum: (via = sql) =>
      via`select coalesce(sum(total), 0)::int as n from totals`.then(([{ n }]) => n),
    run: (projector, more = {}) => runProjection(projector, { ...options, ...more }),
    rebuild: (projector, more = {}) => rebuildProjection(projector, { ...options, ...more }),
    /** How many schemas and rows rebuilds have left. */
    traces: () =>
      value(`select count(*)::int from (
        select nspname from pg_namespace union all select projector from tidemark.progress
        union all select projector from tidemark.leaders
        union all select projector from tidemark.dead_letters
        union all select projector from tidemark.replays) names where nspname like '%rebuild%'`),
  };
}

/** A `before` hook that stops at one position. */
export function pauseAt(position: number) {
  const paused = gate();
  return { ...paused, before: (event) => event.position === position && paused.wait() };
}

/** An observer that keeps what it hears. */
export function listener() {
  const notices = [];
  return {
    notices,
    notify: (notice) => void notices.push(notice),
    delays: (pattern: RegExp) =>
      notices.filter(({ error }) => error?.kind === "SwapDelayed" && pattern.test(error.message)),
  };
}

/** Calls `work` over and over until `stop`, which rejects if it ever did. */
export function repeat(work: () => Promise<unknown>) {
  let going = true;
  const done = (async () => {
    while (going) await work();
  })();
  done.catch(() => {});
  const stop = () => (going = false, done);
  return { stop, [Symbol.asyncDispose]: () => stop().catch(() => {}) };
}
