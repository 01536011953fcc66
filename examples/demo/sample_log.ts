import type { Entry } from "./read_log.ts";

const LIVES = [
  ["placed", "paid", "shipped", "delivered"],
  ["placed", "paid", "shipped", "delivered"],
  ["placed", "payment-failed", "paid", "shipped", "delivered"],
  ["placed", "paid", "shipped", "delivered", "returned", "refunded"],
  ["placed", "cancelled"],
];

/** The events of some made-up orders. */
export function sampleLog(orders: number): Entry[] {
  return Array.from({ length: orders }, (_, order) =>
    LIVES[order % LIVES.length].map((step) => ({
      stream: `order-${order}`,
      type: `order-${step}`,
      data: { cents: 500 + order % 97 * 100 },
    }))).flat();
}
