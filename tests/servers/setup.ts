import { assertEquals } from "@std/assert";
import postgres from "postgres";
import {
  eventBus,
  eventStore,
  projectionStore,
  runProjection,
  superviseProjections,
} from "@tidemark/postgres";
import { added, recorder } from "../projection/setup.ts";
import { until, unwrap } from "../support/mod.ts";

export { added, range, recorder } from "../projection/setup.ts";

/** A store and a destination, each at a URL of its own. `migrate` installs both, and `effects`. */
export function system(urls: { source: string; destination: string }, client = {}) {
  const [from, to] = [urls.source, urls.destination]
    .map((url) => postgres(url, { onnotice() {}, ...client }));
  const store = eventStore(from);
  const destination = projectionStore(to);
  const run = { source: store.source("primary"), destination };
  const effects = async () => (await to`select n from effects order by seq`).map(({ n }) => n);
  return {
    from,
    to,
    store,
    run,
    effects,
    async migrate() {
      unwrap(await store.migrate());
      unwrap(await destination.migrate());
      await to`create table effects (seq bigserial primary key, n int not null)`;
    },
    add: async (ns, stream?) => unwrap(await store.append(added(ns, stream))),
    catchUp: (options = {}) => runProjection(recorder(), { ...run, ...options }),
    position: async () => Number((await to`select position from tidemark.progress`)[0]?.position),
    /** Waits for this many effects, through any outage, and checks that they are these. */
    async projected(ns) {
      await until(
        async () => (await effects().catch(() => [])).length >= ns.length,
        `effects ${ns}`,
      );
      assertEquals(await effects(), ns);
    },
    async [Symbol.asyncDispose]() {
      await Promise.all([from, to].map((sql) => sql.end({ timeout: 0 })));
    },
  };
}

/** A supervisor of one projector. Disposal stops it. */
export function supervise(run, options = {}, projector = recorder()) {
  const stop = new AbortController();
  const notices = [];
  const result = superviseProjections([projector], {
    pollIntervalMs: 20,
    ...run,
    ...options,
    signal: stop.signal,
    observer: { notify: (notice) => notices.push(notice) },
  });
  return {
    result,
    notices,
    leads: () => until(() => notices.some(({ change }) => change === "Taken")),
    retried: (code?) =>
      until(() =>
        notices.some(({ kind, error }) => kind === "Retrying" && (!code || error.code === code))
      ),
    async [Symbol.asyncDispose]() {
      stop.abort();
      await result;
    },
  };
}

/** A bus with one subscriber. Disposal closes it. */
export async function subscribe(store, options = {}) {
  const bus = eventBus(store, { pollIntervalMs: 20, ...options });
  const handled = [];
  // With a reader, the errors that the faults cause are not printed.
  void Array.fromAsync(bus.errors());
  unwrap(await bus.subscribe("listener", ({ data }) => void handled.push(data.n)));
  return {
    handled,
    /** Waits for the last of these, and checks that they came in order, repeats aside. */
    async got(ns) {
      await until(() => handled.includes(ns.at(-1)), `deliveries ${ns}`);
      assertEquals([...new Set(handled)], ns);
    },
    /** Waits until it has saved this position. */
    saved: (position) =>
      until(async () => (await bus.list()).unwrapOr([])[0]?.position === position),
    [Symbol.asyncDispose]: bus.close,
  };
}

/** A source that calls `before` ahead of each of its calls named `method`. */
export function intercept(source, method, before) {
  return { ...source, [method]: async (...args) => (await before(), source[method](...args)) };
}
