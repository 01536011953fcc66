import { err, ok, type Result } from "neverthrow";
import type { Problem } from "./checks.ts";
import { quote } from "./describe.ts";
import { configuration, type ConfigurationError } from "./errors.ts";
import { type Layout, layoutText, type Part, PARTS } from "./layout.ts";

/** A column, as the catalogue has it. */
export interface TableColumn {
  readonly name: string;
  /** Its type's name in `pg_type`, or for a domain that of the type under it. */
  readonly type: string;
  /** Its type, as SQL. */
  readonly declared: string;
  /** Its collation, as SQL. */
  readonly collation: string | null;
}

/** A relation, as the catalogue has it. */
export interface TableFacts {
  readonly schema: string;
  readonly name: string;
  /** `pg_class.relkind`. */
  readonly kind: string;
  readonly logged: boolean;
  /** Whether it has a parent or a child. */
  readonly inherits: boolean;
  /** Whether this role has its owner's rights. */
  readonly owned: boolean;
  /** Whether row security applies to this role. */
  readonly filtered: boolean;
  readonly columns: readonly TableColumn[];
  /** The columns of its primary key, or else of a unique index without nulls. */
  readonly key: readonly string[] | null;
}

/** A layout, and the table that it was found to fit. */
export interface FittedTable {
  readonly schema: string;
  readonly name: string;
  readonly layout: Layout;
  readonly columns: Readonly<Partial<Record<Part, TableColumn>>>;
  readonly key: readonly TableColumn[];
}

const INTEGERS = ["int2", "int4", "int8"];
const TIMES = ["timestamptz", "timestamp"];
const PAYLOADS = ["json", "jsonb", "text", "varchar", "bytea"];

// The other parts are read as text, which any type can give.
const TYPES: Partial<Record<Part, readonly string[]>> = {
  version: INTEGERS,
  data: PAYLOADS,
  metadata: PAYLOADS,
  recordedAt: TIMES,
  order: [...INTEGERS, "numeric", ...TIMES],
};

/** Checks that every row of a table can be numbered and read by a layout, from `schema`. */
export function fitLayout(
  layout: Layout,
  facts: TableFacts | undefined,
  schema: string,
): Result<FittedTable, ConfigurationError> {
  const refuse = (reason: string): Result<never, ConfigurationError> =>
    err(configuration(`Cannot adopt table ${quote(layout.table)}: ${reason}.`));
  if (facts === undefined) return refuse("there is no such table on the search_path");
  const find = (name?: string): TableColumn | undefined =>
    facts.columns.find((column) => column.name === name);
  const columns = Object.fromEntries(PARTS.map((part) => [part, find(layout.columns[part])]));
  const key = (facts.key ?? []).flatMap((name) => find(name) ?? []);
  const names = [facts.schema, facts.name, layoutText(layout), JSON.stringify(key)];
  const problem = [
    tableProblem(facts, schema),
    ...PARTS.map((part) => columnProblem(part, layout.columns[part], columns[part])),
    // They are written into function bodies, where it could end the quoting.
    names.join().includes("$") ? `its name, or that of a column in use, holds "$"` : undefined,
  ].find((each) => each !== undefined);
  if (problem !== undefined) return refuse(problem);
  return ok({ schema: facts.schema, name: facts.name, layout, columns, key });
}

function tableProblem(facts: TableFacts, schema: string): Problem {
  if (facts.kind === "p" || facts.inherits) {
    return "it takes part in partitioning or inheritance, where rows can arrive without an insert";
  }
  if (facts.kind !== "r") return "it is not a plain table";
  if (!facts.logged) return "it is unlogged or temporary, so a crash would empty it";
  if (!facts.owned) return "only its owner can add triggers to it. Migrate as that role";
  if (facts.filtered) {
    return "row security may hide rows from this role. Migrate as a role with BYPASSRLS";
  }
  if (facts.key === null) {
    return "nothing identifies its rows. Give it a primary key, or a unique index on columns " +
      "that are not null";
  }
  if (facts.schema === schema && facts.name === "events") {
    return `schema ${quote(schema)} needs that name for a view. Choose another schema`;
  }
}

function columnProblem(part: Part, name: string | undefined, found?: TableColumn): Problem {
  if (name === undefined) return;
  if (found === undefined) return `it has no column ${quote(name)} (layout.columns.${part})`;
  const types = TYPES[part];
  if (types === undefined || types.includes(found.type)) return;
  return `column ${quote(name)} is of type ${quote(found.type)}, and layout.columns.${part} ` +
    `needs one of ${types.join(", ")}`;
}
