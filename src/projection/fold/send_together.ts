import type postgres from "postgres";
import type { Cells } from "../../core/fold_format.ts";
import type { Transaction } from "../../core/transaction.ts";
import { type Parameter, query } from "../../postgres/query.ts";

/** One of our own statements. */
export interface Request {
  readonly text: string;
  readonly parameters?: readonly Parameter[];
}

/** Runs statements in order in one round trip, and gives each one's rows as arrays of text. */
export async function sendTogether(
  tx: Transaction,
  requests: readonly Request[],
): Promise<readonly postgres.RowList<Cells[]>[]> {
  const queries = requests.map(({ text, parameters }) => query(tx, text, parameters).values());
  // The driver runs `.values()` queries in a batch, though its types leave them out.
  return await tx.batch(queries as unknown as postgres.PendingQuery<Cells[]>[]);
}
