import { err, ok } from "neverthrow";
import * as v from "valibot";
import type { Decider } from "@tidemark/postgres";

const Email = v.pipe(v.string(), v.email());
const Cents = v.pipe(v.number(), v.safeInteger(), v.minValue(1));

export const events = {
  "order-placed": v.object({ email: Email, cents: Cents }),
  "order-paid": v.object({ email: Email, cents: Cents }),
};

export const Command = v.variant("type", [
  v.object({ type: v.literal("place"), email: Email, cents: Cents }),
  v.object({ type: v.literal("pay") }),
]);
export type Command = v.InferOutput<typeof Command>;

type Order = { email: string; cents: number; paid: boolean } | null;
type Refusal = "AlreadyPlaced" | "NoSuchOrder" | "AlreadyPaid";

/** An order is placed once, and then paid once. */
export const order: Decider<Command, Order, typeof events, Refusal> = {
  initial: () => null,
  evolve: (_order, { type, data }) => ({ ...data, paid: type === "order-paid" }),
  decide(command, order) {
    if (command.type === "place") {
      if (order !== null) return err("AlreadyPlaced");
      return ok([{ type: "order-placed", data: { email: command.email, cents: command.cents } }]);
    }
    if (order === null) return err("NoSuchOrder");
    if (order.paid) return err("AlreadyPaid");
    return ok([{ type: "order-paid", data: { email: order.email, cents: order.cents } }]);
  },
};
