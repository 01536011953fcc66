import { eventBus } from "../../src/bus/event_bus.ts";
import { eventStore } from "../../src/store/event_store.ts";
import { testDatabase, until, unwrap } from "../support/mod.ts";

/** A poll interval that no test outlasts, so that only a wake-up can deliver. */
export const NEVER = 3_600_000;

/** A migrated store in a database of its own. Disposal closes its buses first. */
export async function setup({ events, schema, observer, ...options } = {}) {
  const db = await testDatabase(options);
  const store = eventStore(db.sql, { events, schema, observer });
  unwrap(await store.migrate());
  const buses = [];

  /** A bus whose errors are collected in `seen`. */
  function bus(busOptions = {}, on = store) {
    const made = quietBus(busOptions, on);
    const seen = [];
    (async () => {
      for await (const error of made.errors()) seen.push(error);
    })();
    const error = (kind) => until(() => seen.find((each) => each.kind === kind), `a ${kind} error`);
    return { ...made, seen, error };
  }

  /** A bus with no reader of its errors. */
  function quietBus(busOptions = {}, on = store) {
    const retry = { initialDelayMs: 2, maxDelayMs: 10 };
    buses.push(eventBus(on, { pollIntervalMs: 25, retry, ...busOptions }));
    return buses.at(-1);
  }

  /** Appends an event for each datum, and gives the last position. */
  async function append(data, { stream = "s", type = "noted", tx, to = store } = {}) {
    const events = [data].flat().map((data) => ({ type, data }));
    return unwrap(await to.append({ stream, expect: "any", events }, { tx })).position;
  }

  const row = async (name) => unwrap(await buses[0].list()).find((each) => each.name === name);
  quietBus();
  return {
    ...db,
    store,
    bus,
    quietBus,
    append,
    row,
    /** The store, through another client. */
    storeVia: (via, client = {}) =>
      eventStore(db.connect(client, via), { events, schema, observer }),
    reaches: (name, position) =>
      until(async () => (await row(name))?.position >= position, `${name} to reach ${position}`),
    /** The backends that hold a subscription. */
    holders: () =>
      db.sql`select a.pid from pg_stat_activity a, tidemark.subscriptions s
             where a.backend_xid = s.xmax`,
    async [Symbol.asyncDispose]() {
      await Promise.all(buses.map((each) => each.close()));
      await db[Symbol.asyncDispose]();
    },
  };
}

/** A handler that notes each event's data in `got`, and then does `also`. */
export function recorder(also = (_event, _context) => {}) {
  const got = [];
  return Object.assign((event, context) => (got.push(event.data), also(event, context)), {
    got,
    has: (count) => until(() => got.length >= count, `${count} events`),
  });
}

/** The numbers from `first` to `last`. */
export function range(first, last) {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}

/** A store that counts its consumers' looks at the horizon, so that a test can wait for polls. */
export function counting(store) {
  let looks = 0;
  return {
    ...store,
    source(id) {
      const source = store.source(id);
      return { ...source, horizon: () => (looks++, source.horizon()) };
    },
    polls(count) {
      const target = looks + count;
      return until(() => looks >= target, `${count} polls`);
    },
  };
}

/** A transaction that stays open until the test ends it. */
export { open } from "../store/setup.ts";
