import type { Change } from "../../core/fold.ts";
import { arrayLiteral } from "../../core/fold_codec.ts";
import { type Cells, respelt } from "../../core/fold_format.ts";
import type { Layout } from "../../core/fold_layout.ts";
import { type KeyedCells, type NetWrites, netWrites } from "../../core/fold_writes.ts";
import type { Transaction } from "../../core/transaction.ts";
import type { FoldSql } from "./fold_sql.ts";
import { type Request, sendTogether } from "./send_together.ts";

interface Write extends Request {
  /** How many rows it must insert. */
  readonly inserts?: number;
  /** Throws if the row that it gave shows a fault. */
  readonly verify?: (row: Cells) => void;
}

/**
 * Writes changes to locked rows in one round trip. It gives `false` when another writer got to
 * insert one of the rows first, and rejects when the table refuses any state, even a passing one.
 */
export async function writeChanges(
  tx: Transaction,
  { layout, sql }: { readonly layout: Layout; readonly sql: FoldSql },
  changes: readonly Change<string, Cells>[],
  addresses: ReadonlyMap<string, string>,
): Promise<boolean> {
  const net = netWrites(layout, changes);
  const writes = [
    ...net ? atOnce(sql, net, addresses) : stepByStep(sql, changes, layout.table.deferrable),
    ...spelling(sql, layout, changes),
  ];
  if (writes.length === 0) return true;
  const results = await sendTogether(tx, writes);
  if (writes.some(({ inserts }, at) => inserts && results[at].count !== inserts)) return false;
  writes.forEach(({ verify }, at) => verify?.(results[at][0]));
  return true;
}

function atOnce(sql: FoldSql, net: NetWrites, addresses: ReadonlyMap<string, string>): Write[] {
  const { deletes, updates, inserts, replaced } = net;
  const addressOf = (id: string): string => addresses.get(id) as string;
  const writes: Write[] = [];
  if (deletes.length > 0) {
    writes.push({ text: sql.many.delete, parameters: [arrayLiteral(deletes.map(addressOf))] });
  }
  if (updates.length > 0) {
    writes.push({ text: sql.many.update, parameters: arraysOf(updates, addressOf) });
  }
  if (inserts.length > 0) {
    writes.push({ text: sql.many.insert, parameters: arraysOf(inserts), inserts: inserts.length });
  }
  if (replaced.length > 0 && sql.audit !== undefined) {
    // Nobody sees this error: the runner splits the page until the server itself refuses the state.
    const verify = ([refused]: Cells): void => {
      if (refused === "t") throw new RangeError("A state in this page breaks a check constraint");
    };
    writes.push({ text: sql.audit, parameters: arraysOf(replaced), verify });
  }
  return writes;
}

// Constraints that can wait are checked as each event ends, as its own commit would check them.
function stepByStep(
  sql: FoldSql,
  changes: readonly Change<string, Cells>[],
  deferrable: boolean,
): Write[] {
  return changes.flatMap(({ index, id, before, after }, at) => {
    const verb = after === undefined ? "delete" : before === undefined ? "insert" : "update";
    const inserts = verb === "insert" ? 1 : 0;
    const writes: Write[] = [{ text: sql.one[verb], parameters: [id, ...after ?? []], inserts }];
    if (!deferrable) return writes;
    if (changes[at - 1]?.index !== index) writes.unshift({ text: "set constraints all deferred" });
    if (changes[at + 1]?.index !== index) writes.push({ text: "set constraints all immediate" });
    return writes;
  });
}

function spelling(
  sql: FoldSql,
  { fields }: Layout,
  changes: readonly Change<string, Cells>[],
): Write[] {
  const opaque = fields.flatMap((field, at) => field.opaque ? [at] : []);
  if (opaque.length === 0) return [];
  return [{
    text: sql.spelling,
    parameters: opaque.map((at) => arrayLiteral(changes.map(({ after }) => after?.[at] ?? null))),
    verify(differs) {
      if (differs.includes("t")) throw respelt(fields[opaque[differs.indexOf("t")]].column);
    },
  }];
}

function arraysOf(rows: readonly KeyedCells[], find = (id: string): string => id): string[] {
  return [
    arrayLiteral(rows.map(({ id }) => find(id))),
    ...rows[0].cells.map((_, at) => arrayLiteral(rows.map(({ cells }) => cells[at]))),
  ];
}
