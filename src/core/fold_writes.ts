import type { Change } from "./fold.ts";
import type { Cells } from "./fold_format.ts";
import type { Layout } from "./fold_layout.ts";

/** A state, and the key of its row. */
export interface KeyedCells {
  readonly id: string;
  readonly cells: Cells;
}

/** What a page's changes come to. Deletes are to be written before inserts. */
export interface NetWrites {
  readonly deletes: readonly string[];
  readonly updates: readonly KeyedCells[];
  readonly inserts: readonly KeyedCells[];
  /** The states that a later change replaced, which the table's checks have yet to see. */
  readonly replaced: readonly KeyedCells[];
}

/** Text this short fits in an index entry (some 2,700 bytes), whatever its type. */
const ALWAYS_INDEXABLE = 400;

/**
 * Collapses a page's changes, or gives `undefined` when each has to be written. A row that was
 * deleted and made again is deleted and inserted, so that its other columns start afresh.
 */
export function netWrites(
  layout: Layout,
  changes: readonly Change<string, Cells>[],
): NetWrites | undefined {
  if (layout.pace !== "page") return;
  const rows = new Map<string, { existed: boolean; deleted: boolean; cells?: Cells }>();
  const replaced: KeyedCells[] = [];
  for (const { id, before, after } of changes) {
    let row = rows.get(id);
    if (row === undefined) rows.set(id, row = { existed: before !== undefined, deleted: false });
    if (row.cells !== undefined) replaced.push({ id, cells: row.cells });
    row.cells = after;
    row.deleted ||= after === undefined;
  }
  if (replaced.some(mayOverflowAnIndex(layout))) return;

  const deletes: string[] = [];
  const updates: KeyedCells[] = [];
  const inserts: KeyedCells[] = [];
  for (const [id, { existed, deleted, cells }] of rows) {
    if (existed && deleted) deletes.push(id);
    if (cells !== undefined) (existed && !deleted ? updates : inserts).push({ id, cells });
  }
  return { deletes, updates, inserts, replaced };
}

function mayOverflowAnIndex({ table, fields }: Layout): (row: KeyedCells) => boolean {
  const indexed = fields.flatMap(({ column }, at) =>
    table.indexes.some(({ columns }) => columns.includes(column.name)) ? [at] : []
  );
  return ({ id, cells }) =>
    indexed.reduce((size, at) => size + (cells[at]?.length ?? 0), id.length) > ALWAYS_INDEXABLE;
}
