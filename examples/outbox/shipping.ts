import * as v from "valibot";
import type postgres from "postgres";
import { eventStore, projectionStore, projector } from "@tidemark/postgres";

const orderEvents = { "order-paid": v.object({ cents: v.number() }) };

export const messages = { "ship-order": v.object({ order: v.string() }) };

/** The parts that the example's processes share. */
export function shipping(sql: postgres.Sql) {
  const orders = eventStore(sql, { events: orderEvents });
  const destination = projectionStore(sql);
  // A second store in the destination's database, so that a message commits with the model.
  const outbox = eventStore(sql, { schema: "outbox", events: messages });

  const shipments = projector({
    name: "shipments",
    selection: { id: "paid-orders" },
    events: orderEvents,
    tables: ["shipments"],
    async apply({ stream: order, data }, { tx, replaying }) {
      await tx`insert into shipments values (${order}, ${data.cents})`;
      // The outbox outlives a reset of the model, and already holds this message.
      if (replaying) return;
      const events = [{ type: "ship-order", data: { order } }] as const;
      return await outbox.append({ stream: order, expect: "any", events }, { tx });
    },
  });
  return { orders, outbox, shipments, run: { source: orders.source("orders"), destination } };
}
