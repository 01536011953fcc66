import Table from "cli-table3";
import { paint } from "./terminal.ts";

/** A column's title. A number's column is aligned to the right. */
export type Column = string | { readonly number: string };

const NO_BORDERS = Object.fromEntries(
  ["top", "bottom"].flatMap((edge) => [edge, `${edge}-mid`, `${edge}-left`, `${edge}-right`])
    .concat("left", "left-mid", "mid", "mid-mid", "right", "right-mid")
    .map((part) => [part, ""]),
);

/** Lays out cells that are already safe, without borders, so that each row is one line. */
export function table(columns: readonly Column[], rows: readonly string[][]): string[] {
  const grid = new Table({
    head: columns.map((each) => paint(typeof each === "string" ? each : each.number, "bold")),
    colAligns: columns.map((each) => typeof each === "string" ? "left" : "right"),
    chars: { ...NO_BORDERS, middle: "  " },
    style: { head: [], border: [], "padding-left": 0, "padding-right": 0 },
  });
  grid.push(...rows);
  return grid.toString().split("\n").map((line) => line.trimEnd());
}
