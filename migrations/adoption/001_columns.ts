import type { FittedTable, TableColumn } from "../../src/core/fit_layout.ts";
import { identifier } from "../../src/postgres/query.ts";

/** What is copied from a row and kept up to date, besides its key. */
export const FOLLOWED = ["stream", "version", "type", "size"];

/** The adopted table's name, as SQL. */
export function tableName({ schema, name }: FittedTable): string {
  return `${identifier(schema)}.${identifier(name)}`;
}

/** A column of the adopted row `t`. */
export function columnOf({ name }: TableColumn): string {
  return `t.${identifier(name)}`;
}

/** Our names for the columns of the table's key. */
export function keyNames({ key }: FittedTable, prefix = "key"): string[] {
  return key.map((_, index) => `${prefix}_${index + 1}`);
}

/** Those names with their types. */
export function keyDeclarations(table: FittedTable, prefix = "key"): string {
  const names = keyNames(table, prefix);
  return table.key.map(({ declared, collation }, index) =>
    `${names[index]} ${declared}${collation === null ? "" : ` collate ${collation}`}`
  ).join(", ");
}

/** The columns of `numbered` that come from the row itself. */
export function placeNames(table: FittedTable): string[] {
  return [...keyNames(table), ...FOLLOWED, "id", "recorded_at"];
}

/** A list of one relation's columns. */
export function list(alias: string, names: readonly string[]): string {
  return names.map((name) => `${alias}.${name}`).join(", ");
}

/** The condition that two relations have the same key. */
export function sameKey(table: FittedTable, a: string, b: string): string {
  return keyNames(table).map((name) => `${a}.${name} = ${b}.${name}`).join(" and ");
}

/** What is indexed of a stream's name: an index entry that is too long would fail the insert. */
export function indexed(stream: string): string {
  return `left(${stream}, 255)`;
}

/** The condition that row `n` of `numbered` is in a stream, in a form that its index serves. */
export function inStream(stream: string): string {
  return `${indexed("n.stream")} = ${indexed(stream)} collate "C"
    and n.stream = ${stream} collate "C"`;
}

/**
 * The rows `p` of a query, sorted by their column `ord`, except that a row waits for every lower
 * version of its stream. `ties` are further columns to sort by.
 */
export function inStreamOrder(rows: string, ties: readonly string[] = []): string {
  const within = list("p", ["version", "ord", ...ties]);
  return `select p.* from (${rows}) p
    order by max(p.ord) over (partition by p.stream collate "C" order by ${within}
      rows unbounded preceding) nulls first, p.stream collate "C", ${within}`;
}
