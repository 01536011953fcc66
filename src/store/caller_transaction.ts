import type postgres from "postgres";
import type { Problem } from "../core/checks.ts";
import type { Transaction } from "../core/transaction.ts";

/** An open transaction: the one from `sql.begin`, or one that Tidemark lent. */
export type CallerTransaction = Transaction | postgres.TransactionSql<Record<never, never>>;

/** Checks a `tx` option. On a plain client, an append would commit by itself. */
export function transactionProblem(tx: CallerTransaction | undefined): Problem {
  if (tx === undefined) return;
  if (typeof tx?.savepoint !== "function" || typeof tx.unsafe !== "function") {
    return "tx must be the transaction that sql.begin or store.transaction lends, not a client. " +
      "Leave it out to use the store's own pool.";
  }
  if (typeof tx.batch !== "function") return "tx must come from postgres.js 4, not version 3.";
}
