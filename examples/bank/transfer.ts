import type { Decider } from "@tidemark/postgres";
import { err, ok } from "neverthrow";
import type { events } from "./events.ts";

export interface Transfer {
  readonly id: string;
  readonly from: string;
  readonly to: string;
  readonly cents: number;
}

export type Refusal =
  | { readonly reason: "BadAmount" | "SameAccount" }
  | { readonly reason: "NoSuchAccount"; readonly account: string }
  | { readonly reason: "InsufficientFunds"; readonly balance: number };

/** Moves money between two accounts. Both events are stored, or neither. */
export const transfer: Decider<Transfer, Map<string, number>, typeof events, Refusal> = {
  initial: () => new Map(),
  evolve: (balances, { stream, type, data: { cents } }) =>
    balances.set(stream, (balances.get(stream) ?? 0) + (type === "sent" ? -cents : cents)),
  decide({ id, from, to, cents }, balances) {
    if (!Number.isSafeInteger(cents) || cents < 1) return err({ reason: "BadAmount" });
    if (from === to) return err({ reason: "SameAccount" });
    const account = [from, to].find((account) => !balances.has(account));
    if (account !== undefined) return err({ reason: "NoSuchAccount", account });
    const balance = balances.get(from) ?? 0;
    if (balance < cents) return err({ reason: "InsufficientFunds", balance });
    return ok([
      { stream: from, type: "sent", data: { transfer: id, cents } },
      { stream: to, type: "received", data: { transfer: id, cents } },
    ]);
  },
};
