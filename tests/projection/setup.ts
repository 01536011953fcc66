import * as v from "valibot";
import { eventStore, projectionStore, projector } from "@tidemark/postgres";
import { testDatabase, unwrap } from "../support/mod.ts";

export const events = { added: v.object({ n: v.number() }) };

export const quick = { initialDelayMs: 1, maxDelayMs: 5 };

/** The effect that most tests count. It is not idempotent, and keeps its order. */
export const record = (tx, event) => tx`insert into effects (n) values (${event.data.n})`;

/** A projector that records each event, with any part replaced. */
export function recorder(overrides = {}) {
  return projector({
    name: "recorder",
    selection: { id: "all" },
    events,
    tables: ["effects"],
    apply: (event, { tx }) => record(tx, event),
    ...overrides,
  });
}

export const range = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => from + i);

export const added = (ns, stream = "s") => ({
  stream,
  expect: "any",
  events: ns.map((n) => ({ type: "added", data: { n } })),
});

/** A database with a store, a destination and an empty `effects` table. */
export async function setup(options = {}) {
  const db = await testDatabase(options);
  const { sql } = db;
  const store = eventStore(sql);
  const destination = projectionStore(sql);
  unwrap(await store.migrate());
  unwrap(await destination.migrate());
  await sql`create table effects (seq bigserial primary key, n int not null)`;
  return {
    db,
    sql,
    store,
    destination,
    run: { source: store.source("primary"), destination },
    add: async (ns, stream?) => unwrap(await store.append(added(ns, stream))),
    effects: async () => (await sql`select n from effects order by seq`).map(({ n }) => n),
    position: async () => Number((await sql`select min(position) p from tidemark.progress`)[0].p),
    leaderPid: async () => (await sql`select pid from tidemark.leadership where led`)[0]?.pid,
    [Symbol.asyncDispose]: () => db[Symbol.asyncDispose](),
  };
}
