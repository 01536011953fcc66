import type { EventOf, Handler } from "@tidemark/postgres";
import { events } from "./order.ts";

/** Stands in for a mail provider, which keeps one message for each idempotency key. */
export type Mailbox = Map<string, { to: string; text: string }>;

export const receiptEvents = { "order-paid": events["order-paid"] };

/** The bus can deliver an event twice, so its id is the idempotency key. */
export function sendReceipt(mailbox: Mailbox): Handler<EventOf<typeof receiptEvents>> {
  return ({ id, stream, data }) => {
    mailbox.set(id, { to: data.email, text: `We have received ${data.cents} cents for ${stream}` });
  };
}
