// Tidemark, at its default settings.
import type { Result } from "neverthrow";
import postgres from "postgres";
import * as v from "valibot";
import {
  eventBus,
  type EventStore,
  eventStore,
  foldProjector,
  type ProjectionStore,
  projectionStore,
  type Projector,
  projector,
  runProjection,
  type Source,
  statement,
  statementProjector,
} from "../../mod.ts";
import { type Item, ITEM_ADDED, itemSchema, logRows, upsert } from "../workload.ts";
import type { Contender, Kind } from "./contender.ts";

export const events = { [ITEM_ADDED]: itemSchema };

/** Gives a Result's value, or throws its error. */
export function must<Value>(result: Result<Value, { message: string }>): Value {
  if (result.isErr()) throw new Error(result.error.message, { cause: result.error });
  return result.value;
}

/** A store, and what `runProjection` needs, on one new pool. */
export function openTidemark(
  url: string,
  options: postgres.Options<Record<never, never>> = {},
): { store: EventStore<typeof events>; source: Source; destination: ProjectionStore } {
  const sql = postgres(url, options);
  const store = eventStore(sql, { events });
  return { store, source: store.source("bench"), destination: projectionStore(sql) };
}

/** What every projector here has. Its name is new, so it starts at the first event. */
export function newProjector(): { name: string; selection: { id: string }; events: typeof events } {
  return { name: `totals-${crypto.randomUUID().slice(-12)}`, selection: { id: "items" }, events };
}

/** A new projector into `totals`, of any kind. */
export function totalsProjector(
  kind: Kind,
  quantityOf: (item: Item) => number = (item) => item.quantity,
): Projector {
  const common = { ...newProjector(), tables: ["totals"] };
  switch (kind) {
    case "apply":
      return projector({
        ...common,
        apply: async ({ data }, { tx }) => void await upsert(tx, data.sku, quantityOf(data)),
      });
    case "statements":
      return statementProjector({
        ...common,
        statements: ({ data }) => [
          statement`insert into totals values (${data.sku}, ${quantityOf(data)})
            on conflict (sku) do update set quantity = totals.quantity + excluded.quantity`,
        ],
      });
    case "fold":
      return foldProjector({
        ...common,
        table: "totals",
        keyColumn: "sku",
        state: v.object({ quantity: v.number() }),
        key: ({ data }) => data.sku,
        evolve: (state, { data }) => ({ quantity: (state?.quantity ?? 0) + quantityOf(data) }),
      });
  }
}

export const tidemark: Contender = {
  tables: "tidemark.events, tidemark.stream_heads",
  stored: "select stream, version, data from tidemark.events",

  async install({ admin }, log) {
    must(await eventStore(admin).migrate());
    must(await projectionStore(admin).migrate());
    await admin.begin((tx) =>
      tx.unsafe(`
        select tidemark.announce();
        insert into tidemark.events (position, version, recorded_at, id, size, stream, type, data)
        select nextval('tidemark.positions'), version, now(), id, octet_length(data), stream, type,
          data::json
        from ${logRows(log)};
        insert into tidemark.stream_heads
        select stream, pg_current_xact_id() from tidemark.events where version = 1`)
    );
  },

  connect({ url }) {
    const { store, ...ends } = openTidemark(url);
    return {
      async append(stream, expect, items) {
        const added = items.map((data) => ({ type: ITEM_ADDED, data } as const));
        must(await store.append({ stream, expect, events: added }));
      },

      read: async (stream) => must(await store.readStream(stream)).events.map(({ data }) => data),

      async catchUp(kind, log, signal) {
        must(await runProjection(totalsProjector(kind), { ...ends, signal }));
        return { events: log.events };
      },

      async deliver(log, handle) {
        const bus = eventBus(store);
        const last = log.events - log.events % log.selectedEvery;
        await new Promise<void>((done) => {
          if (last === 0) return done();
          bus.subscribe(newProjector().name, ({ data }) => {
            handle(data);
            if (data.line === last) done();
          }, { events }).then(must);
        });
        await bus.close();
        return { events: log.events };
      },

      follow(applied) {
        const live = projector({
          ...newProjector(),
          async apply({ data }, { tx, afterCommit }) {
            await upsert(tx, data.sku, data.quantity);
            afterCommit(() => applied(data));
          },
        });
        runProjection(live, { ...ends, mode: "continuous" }).then(must);
      },
    };
  },
};
