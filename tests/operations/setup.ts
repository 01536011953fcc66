import * as v from "valibot";
import { foldProjector, statement, statementProjector } from "@tidemark/postgres";
import { readStatus } from "../../src/operations/read_status.ts";
import { superviseProjections } from "../../src/operations/supervise/supervise_projections.ts";
import { events, recorder, setup as projectionSetup } from "../projection/setup.ts";
import { until, unwrap } from "../support/mod.ts";

export { added, events, quick, range, record, recorder } from "../projection/setup.ts";
export { readStatus, superviseProjections };

/** Runs a supervisor until `stop`, or disposal, and keeps what it reports. */
export function supervisor(projectors, options) {
  const abort = new AbortController();
  const notices = [];
  const observer = { notify: (notice) => notices.push(notice) };
  const result = superviseProjections(projectors, { observer, signal: abort.signal, ...options });
  const stop = () => (abort.abort(), result);
  const heard = (kind) => notices.filter((notice) => notice.kind === kind);
  return {
    result,
    stop,
    heard,
    /** How many lanes it leads now. */
    leading: () =>
      heard("Leadership").reduce((n, { change }) => n + (change === "Taken" ? 1 : -1), 0),
    [Symbol.asyncDispose]: async () => void await stop(),
  };
}

/** A client that counts the statements that hold `text`. */
export function counting(db, text) {
  const seen = { count: 0 };
  const sql = db.connect({ debug: (_, query) => seen.count += Number(query.includes(text)) });
  return { sql, seen };
}

/** The projection tests' database, with a `sums` table and what these tests ask of it. */
export async function setup(options = {}) {
  const t = await projectionSetup(options);
  const { sql, store, destination } = t;
  await sql`create table sums (stream text primary key, total int not null check (total < 1000000))`;
  const status = async (more = {}) => unwrap(await readStatus({ store, destination, ...more }));
  return {
    ...t,
    status,
    total: async () => (await sql`select coalesce(sum(total), 0)::int n from sums`)[0].n,
    /** Appends, and waits until the projector has passed that. */
    async through(name, ns, stream?) {
      const { position } = await t.add(ns, stream);
      unwrap(await destination.waitFor(name, position, { timeoutMs: 60_000 }));
    },
    untilState: (state) =>
      until(async () => (await status()).projectors.find((each) => each.state === state), state),
    /** Gives a projector the progress rows that its rebuild as `revision` would have. */
    beginRebuild: (name, { revision = 1, selection = "all" } = {}) =>
      sql`insert into tidemark.progress
            (projector, lane, source_id, store_id, selection_id, filter, revision, lanes, lane_key)
          select projector || ' (rebuild)', lane, source_id, store_id, ${selection}, filter,
            ${revision}, lanes, lane_key
          from tidemark.progress where projector = ${name}`,
  };
}

const base = { name: "sums", selection: { id: "all" }, events, tables: ["sums"] };

/** Each kind of projector, adding events up by stream in `sums`. */
export const summers = {
  apply: (overrides = {}) =>
    recorder({
      ...base,
      apply: ({ stream, data }, { tx }) =>
        tx`insert into sums values (${stream}, ${data.n})
           on conflict (stream) do update set total = sums.total + excluded.total`,
      ...overrides,
    }),
  statements: (overrides = {}) =>
    statementProjector({
      ...base,
      statements: ({ stream, data }) => [
        statement`insert into sums values (${stream}, ${data.n})
          on conflict (stream) do update set total = sums.total + excluded.total`,
      ],
      ...overrides,
    }),
  fold: (overrides = {}) =>
    foldProjector({
      ...base,
      table: "sums",
      keyColumn: "stream",
      state: v.object({ total: v.number() }),
      key: ({ stream }) => stream,
      evolve: (state, { data }) => ({ total: (state?.total ?? 0) + data.n }),
      ...overrides,
    }),
};
