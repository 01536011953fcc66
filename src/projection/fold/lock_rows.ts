import { arrayLiteral } from "../../core/fold_codec.ts";
import type { Cells } from "../../core/fold_format.ts";
import type { Layout } from "../../core/fold_layout.ts";
import type { Transaction } from "../../core/transaction.ts";
import { type FoldSql, SETTINGS } from "./fold_sql.ts";
import { sendTogether } from "./send_together.ts";

/** Rows that no other writer can change until the transaction ends, by key. */
export interface LockedRows {
  readonly rows: ReadonlyMap<string, Cells>;
  readonly addresses: ReadonlyMap<string, string>;
}

/** How often to look again at rows that were deleted while we waited for them. */
const MAX_READS = 5;

/**
 * Locks and reads the rows of some keys, as a rule in one round trip. It gives `"Altered"` when the
 * table is no longer the one in the layout, and `"Raced"` when it cannot tell if a row exists.
 */
export async function lockRows(
  tx: Transaction,
  { layout: { table }, sql }: { readonly layout: Layout; readonly sql: FoldSql },
  ids: readonly string[],
): Promise<LockedRows | "Altered" | "Raced"> {
  for (let reads = 0; reads < MAX_READS; reads++) {
    // The fingerprint comes after the lock, which keeps the columns as they are from then on.
    const [, found, [[fingerprint]]] = await sendTogether(tx, [
      { text: SETTINGS },
      { text: sql.lock, parameters: [arrayLiteral(ids)] },
      { text: sql.fingerprint, parameters: [table.sql] },
    ]);
    if (fingerprint !== table.fingerprint) return "Altered";
    const rows = new Map<string, Cells>();
    const addresses = new Map<string, string>();
    for (const row of found) {
      if (row[1] === null) break;
      const id = ids[Number(row[0]) - 1];
      addresses.set(id, row[1]);
      rows.set(id, row.slice(2));
    }
    if (rows.size === found.length) return { rows, addresses };
  }
  return "Raced";
}
