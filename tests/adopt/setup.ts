import { adoptTable } from "@tidemark/postgres";
import { testDatabase, unwrap } from "../support/mod.ts";
import { named, terraskye } from "./tables.ts";

/** A database with an events table that is not adopted yet. */
export async function setup(table = terraskye, options = {}) {
  const db = await testDatabase(options);
  const { sql } = db;
  await sql.unsafe(table.create);
  const store = adoptTable(sql, { layout: table.layout });
  return {
    db,
    sql,
    store,
    add: (names: string, via = sql) => via.unsafe(table.insert(named(names))),
    migrate: async () => unwrap(await store.migrate()),
    /** The log, written as `add` takes it. */
    log: async () => names(await all(store)),
    /** A connection of its own, inside a transaction. */
    async open(mode = "", name = "writer") {
      const tx = db.connect({ max: 1, connection: { application_name: name } });
      await tx.unsafe(`begin ${mode}`);
      return tx;
    },
    [Symbol.asyncDispose]: () => db[Symbol.asyncDispose](),
  };
}

/** The same, adopted with this history. */
export async function adopted(history = "", table = terraskye, options = {}) {
  const t = await setup(table, options);
  if (history) await t.add(history);
  await t.migrate();
  return t;
}

export const all = async (store, options?) =>
  (await Array.fromAsync(store.iterateAll(options))).map((event) => unwrap(event));

export const names = (events) => events.map(({ stream, version }) => stream + version).join(" ");

/** Runs `migrate()` until the existing rows are sorted, and none is numbered. */
export function interrupt(store, when = (_) => true) {
  const stop = new AbortController();
  return store.migrate({ signal: stop.signal, onProgress: (at) => when(at) && stop.abort() });
}
