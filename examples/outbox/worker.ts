import process from "node:process";
import postgres from "postgres";
import { eventBus, superviseProjections } from "@tidemark/postgres";
import { messages, shipping } from "./shipping.ts";

const { outbox, shipments, run } = shipping(postgres(process.env.DATABASE_URL!));

const subscribed = await eventBus(outbox).subscribe("warehouse", async ({ id, data }) => {
  // A crash repeats a request, but never changes the event's id.
  const response = await fetch(process.env.WAREHOUSE_URL!, {
    method: "POST",
    headers: { "idempotency-key": id },
    body: data.order,
  });
  await response.body?.cancel();
  if (!response.ok) throw new Error(`the warehouse answered ${response.status}`);
}, { events: messages });
if (subscribed.isErr()) throw new Error(subscribed.error.message);

await superviseProjections([shipments], { ...run, signal: new AbortController().signal });
