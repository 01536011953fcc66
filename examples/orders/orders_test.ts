import assert from "node:assert/strict";
import { deciderSpec, eventBuilder, handlerSpec, projectorSpec } from "@tidemark/postgres/testing";
import { events, order } from "./order.ts";
import { ordersV1, ordersV2 } from "./read_model.ts";
import { type Mailbox, receiptEvents, sendReceipt } from "./receipts.ts";

const event = eventBuilder(events);
const details = { email: "ada@example.com", cents: 1250 };
const placed = event("order-placed", details);
const paid = event("order-paid", details);
const spec = deciderSpec(order, { events });

Deno.test("an order is placed once", () => {
  spec.when({ type: "place", ...details }).thenEvents(placed);
  spec.given(placed).when({ type: "place", ...details }).thenRefused("AlreadyPlaced");
});

Deno.test("only a placed order can be paid, and only once", () => {
  spec.when({ type: "pay" }).thenRefused("NoSuchOrder");
  spec.given(placed).when({ type: "pay" }).thenEvents(paid);
  spec.given(placed, paid).when({ type: "pay" }).thenRefused("AlreadyPaid");
});

Deno.test("both versions of the model show a payment", async () => {
  await projectorSpec(ordersV1).given(placed).when(paid)
    .thenRows({ "order-1": { cents: 1250, paid: true } });
  await projectorSpec(ordersV2).given(placed).when(paid)
    .thenRows({ "order-1": { cents: 1250, status: "paid" } });
});

Deno.test("a payment that is delivered twice gets one receipt", async () => {
  const mailbox: Mailbox = new Map();
  const payment = event("order-paid", details, { id: crypto.randomUUID(), stream: "order-1" });
  await handlerSpec(sendReceipt(mailbox), { events: receiptEvents })
    .given(payment).when(payment).thenOutcomes("Handled");
  assert.deepEqual([...mailbox.values()], [
    { to: "ada@example.com", text: "We have received 1250 cents for order-1" },
  ]);
});
