import * as v from "valibot";
import type { Envelope } from "../../src/core/event.ts";
import { type FoldKey, foldProjector } from "../../src/core/projector.ts";

/** An event that says what the fold is to do: give `to`, or what `to` makes of the state. */
export interface Order {
  key: FoldKey | FoldKey[] | null;
  to: unknown;
}

export const eventsOf = (orders: Order[]): Envelope[] =>
  orders.map((data, at) => ({
    id: `event-${at}`,
    position: at + 1,
    stream: "orders",
    version: at + 1,
    type: "ordered",
    data,
    metadata: {},
    recordedAt: new Date(0),
  }));

/** A fold over table `t`, keyed by `id`, that follows {@link Order}s. */
export const obedient = (fields: v.ObjectEntries, more: object = {}) =>
  foldProjector({
    name: "obedient",
    selection: { id: "all" },
    events: { ordered: v.custom<Order>(() => true) },
    table: "t",
    keyColumn: "id",
    state: v.object(fields),
    key: ({ data }) => data.key,
    evolve: (state, { data: { to } }, key) => typeof to === "function" ? to(state, key) : to,
    ...more,
  });

/** An `evolve` that adds to the field `n`. */
export const add = (amount: number) => (state?: { n: number }) => ({ n: (state?.n ?? 0) + amount });
