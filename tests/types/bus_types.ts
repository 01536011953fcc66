import * as v from "valibot";
import { type EventBus, eventBus } from "../../src/bus/event_bus.ts";
import { type Handler, skipEvent } from "../../src/core/handler.ts";
import type { EventOf } from "../../src/core/event.ts";
import type { EventStore } from "../../src/store/event_store.ts";

const events = {
  paid: v.object({ cents: v.pipe(v.string(), v.transform(Number)) }),
  shipped: { schema: v.object({ carrier: v.string() }), upcast: () => ({}) },
};

declare const store: EventStore<typeof events>;
declare const reusable: Handler<EventOf<typeof events>>;
const bus = eventBus(store);

bus.subscribe("narrowing the type narrows the data", (event, { attempt, signal }) => {
  signal.throwIfAborted();
  if (attempt > 3) return skipEvent();
  if (event.type === "paid") return event.data.cents satisfies number;
  // @ts-expect-error: a shipment has no cents.
  return event.data.cents;
}, { events });

bus.subscribe("types narrows the union", ({ data }) => data.carrier satisfies string, {
  events,
  types: ["shipped"],
});

bus.subscribe("a handler for every type serves some", reusable, { events, types: ["paid"] });

bus.subscribe("the store's schemas type a handler", (event) => {
  if (event.type === "paid") return event.data.cents satisfies number;
  // @ts-expect-error: a shipment has no cents.
  return event.data.cents;
});
bus.subscribe("and types narrows them", ({ data }) => data.cents satisfies number, {
  types: ["paid"],
});
bus.subscribe("reused", reusable);
bus.subscribe("its own replace them", ({ data }) => data satisfies string, {
  events: { other: v.string() },
});
bus satisfies EventBus;

// @ts-expect-error: that type is not in the store's events.
bus.subscribe("misspelt", () => {}, { types: ["payed"] });

declare const untyped: EventStore;
const plain = eventBus(untyped);

// @ts-expect-error: without events, no schema has seen the data.
plain.subscribe("untyped", ({ data }) => data.cents, { types: ["paid"] });

// @ts-expect-error: a typed handler needs the schemas that make its type true.
plain.subscribe("unchecked", reusable);

// @ts-expect-error: that type is not in events.
bus.subscribe("misspelt", () => {}, { events, types: ["payed"] });

// @ts-expect-error: a start is a position or "end".
bus.subscribe("start", () => {}, { startFrom: "now" });

// @ts-expect-error: a bus never gives up on an event.
eventBus(store, { retry: { maxAttempts: 3 } });

bus.use((next) => async (event, context) => await next(event, context));

for await (const error of bus.errors()) {
  error.subscription satisfies string;
  if (error.kind === "Application") error.event.position satisfies number;
  // @ts-expect-error: delivery never gives that kind.
  if (error.kind === "LeadershipLost") break;
}
