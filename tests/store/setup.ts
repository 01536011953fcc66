import type postgres from "postgres";
import type { Expectation } from "../../src/core/append.ts";
import type { Filter } from "../../src/core/selection.ts";
import { type Cursor, PAGE_BYTES, type Source, START } from "../../src/core/source.ts";
import { eventStore, type EventStoreOptions } from "../../src/store/event_store.ts";
import { testDatabase, type TestDatabaseOptions } from "../support/test_database.ts";
import { until, unwrap } from "../support/mod.ts";

/** A migrated store in a database of its own. */
export async function setup(options: EventStoreOptions & TestDatabaseOptions = {}) {
  const db = await testDatabase(options);
  const { events, schema, observer, lockTimeoutMs } = options;
  const store = eventStore(db.sql, { events, schema, observer, lockTimeoutMs });
  unwrap(await store.migrate());
  return { ...db, store, source: store.source("test") };
}

/** A write with one `noted` event for each datum. */
export function write(stream: string, expect: Expectation, ...data: unknown[]) {
  return { stream, expect, events: data.map((data) => ({ type: "noted", data })) };
}

/** Reads as a consumer does, up to the current horizon. */
export async function drain(source: Source, after: Cursor = START, filter: Filter = {}) {
  const horizon = unwrap(await source.horizon());
  const events = [];
  do {
    const page = unwrap(
      await source.read({ after, horizon, filter, maxEvents: 5000, maxBytes: PAGE_BYTES }),
    );
    if (page === "Stale") throw new Error("The horizon went stale.");
    events.push(...page.events);
    after = page.end;
  } while (after.position < horizon.position);
  return { events, data: events.map(({ data }) => JSON.parse(data!)), end: after };
}

/** A transaction that stays open until the test ends it. */
export async function open(sql: postgres.Sql, mode = "") {
  const started = Promise.withResolvers<postgres.TransactionSql>();
  const ended = Promise.withResolvers<void>();
  const done = sql.begin(mode, (tx) => (started.resolve(tx), ended.promise));
  done.catch(() => {});
  return {
    tx: await started.promise,
    commit: () => (ended.resolve(), done),
    rollback: () => (ended.reject(new Error("rolled back")), done.catch(() => {})),
  };
}

/** Resolves once a backend of this database waits for a lock. */
export function someoneWaits(sql: postgres.Sql) {
  return until(() =>
    sql`select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`
  );
}

/** 0, 1, … up to but not including `length`. */
export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}
