import type { FittedTable } from "../../src/core/fit_layout.ts";
import type { Component } from "../../src/postgres/migrate.ts";
import { adoptionSql } from "./001_adoption.ts";

/** The positions of an existing table's rows, the triggers that give them, and their readers. */
export function adoptionComponent(table: FittedTable): Component {
  const steps = [(schema: string): string => adoptionSql(schema, table)];
  return { name: "adoption", owner: "adopted table", steps };
}

const COLUMN = { name: "", type: "", declared: "", collation: null };

/**
 * The same for no table in particular. Its SQL cannot run, but its ledger, its number of steps and
 * the names of its objects are those of every adoption.
 */
export const anyAdoption: Component = adoptionComponent({
  schema: "",
  name: "",
  layout: { table: "", columns: { stream: "", version: "", type: "", data: "" } },
  columns: { stream: COLUMN, version: COLUMN, type: COLUMN, data: COLUMN, order: COLUMN },
  key: [COLUMN],
});
