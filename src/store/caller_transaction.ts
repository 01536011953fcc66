import type postgres from "postgres";
import type { Problem } from "../core/checks.ts";
import type { Transaction } from "../core/transaction.ts";

/** An open transaction: the one from `sql.begin`, or one that Tidemark lent. */
export type CallerTransaction = Transaction | postgres.TransactionSql<Record<never, never>>;

/** Checks a `tx` option. A slip here would run a call outside the transaction it seems to be in. */
export function txOptionProblem(options?: { readonly tx?: CallerTransaction }): Problem {
  if (typeof options === "function") return "Pass the transaction as { tx }.";
  const tx = options?.tx;
  if (tx === undefined) return;
  if (typeof tx?.savepoint !== "function" || typeof tx.unsafe !== "function") {
    return "tx must be the transaction that sql.begin or store.transaction lends, not a client. " +
      "Leave it out to use the store's own pool.";
  }
  if (typeof tx.batch !== "function") return "tx must come from postgres.js 4, not version 3.";
}
