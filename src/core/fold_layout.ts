import { err, ok, type Result } from "neverthrow";
import type { GenericSchema } from "valibot";
import { quote } from "./describe.ts";
import { configuration, type ConfigurationError } from "./errors.ts";
import { fieldsOf } from "./fold.ts";
import { type Column, type Fit, fitField, fitKey } from "./fold_column.ts";
import type { FoldProjector } from "./projector.ts";

/** An SQL condition on a row, and the columns that it reads. `null` is no ordinary column. */
export interface Condition {
  readonly sql: string;
  readonly columns: readonly (string | null)[];
}

/** An index, as the catalog describes it. */
export interface Index {
  /** What it is ordered by. `null` is an expression. */
  readonly keys: readonly (string | null)[];
  /** All that it holds, included columns too. */
  readonly columns: readonly (string | null)[];
  /** Whether one row can be refused for what another holds. */
  readonly exclusive: boolean;
  /** Whether it finds one row by one column, and `on conflict` can use it. */
  readonly identifies: boolean;
  readonly predicate: Condition | null;
}

/** A table, as the catalog describes it. */
export interface Table {
  /** The user's name for it, quoted, and no more qualified than they wrote it. */
  readonly sql: string;
  /** Changes whenever its definition does. */
  readonly fingerprint: string;
  /** Whether it is a table that has no rules and no children but partitions. */
  readonly ordinary: boolean;
  readonly columns: readonly Column[];
  readonly checks: readonly Condition[];
  readonly indexes: readonly Index[];
  /** Whether a write may change or hide its rows: by a trigger, a cascade or row security. */
  readonly reactive: boolean;
  /** Whether a foreign key, a partition or the encoding may refuse a write. */
  readonly guarded: boolean;
  /** Whether it has constraints that can wait for the commit. */
  readonly deferrable: boolean;
}

/** A field of the state, and the column that holds it. */
export interface Field extends Fit {
  readonly name: string;
  readonly schema: GenericSchema;
  readonly column: Column;
}

/**
 * How much of a page the server has to see for the result to be that of one event at a time.
 * `page`: each row's last state. `steps`: every state, in order. `events`: the same, and the rows
 * are read again for each event.
 */
export type Pace = "page" | "steps" | "events";

/** How a projector's keys and states lie in its table. */
export interface Layout {
  readonly table: Table;
  readonly key: Column;
  /** Gives the one spelling that the key column has for a key. */
  readonly spell: (key: string) => string;
  readonly fields: readonly Field[];
  readonly pace: Pace;
}

/** Matches a projector to its table, or names what does not fit. */
export function layoutOf(
  projector: FoldProjector,
  table: Table | null,
): Result<Layout, ConfigurationError> {
  const layout = table === null ? "it does not exist. Create it first." : match(projector, table);
  return typeof layout === "string" ? err(misfit(projector, layout)) : ok(layout);
}

/** The error for a table that a projector cannot use. */
export function misfit({ name, table }: FoldProjector, problem: string): ConfigurationError {
  return configuration(
    `Projector ${quote(name)} cannot fold into table ${quote(table)}: ${problem}`,
  );
}

function match(projector: FoldProjector, table: Table): Layout | string {
  const schemas = fieldsOf(projector.state);
  if (schemas === undefined) return "state must be a valibot object schema, one field a column.";
  if (!table.ordinary) return "it must be a table, without rules or tables that inherit from it.";

  const key = columnFor(table, projector.keyColumn);
  if (key === undefined) return `it has no column ${quote(projector.keyColumn)} for the key.`;
  if (!table.indexes.some(({ identifies, keys }) => identifies && keys[0] === key.name)) {
    return `key column ${quote(key.name)} needs a primary key or a unique index to itself, ` +
      "neither partial nor deferrable.";
  }
  const spell = fitKey(key);
  if (spell === undefined || key.generated) {
    return `key column ${describeColumn(key)} must be writable, and of a text, integer, numeric, ` +
      "uuid, enum, date or timestamp type that tells different strings apart.";
  }

  const fields: Field[] = [];
  const kept = new Set([key]);
  for (const [name, schema] of Object.entries(schemas)) {
    const column = columnFor(table, name);
    const field = `state field ${quote(name)}`;
    if (column === undefined) return `it has no column for ${field}.`;
    if (kept.has(column) || column.generated) {
      const role = column === key ? "the key" : column.generated ? "generated" : "another field's";
      return `column ${quote(column.name)} is ${role}. Remove ${field}.`;
    }
    const fit = fitField(column, schema);
    if (fit === undefined) {
      return `column ${describeColumn(column)} cannot hold ${field} (${schema.expects}) exactly. ` +
        "Change the type of one of them.";
    }
    fields.push({ ...fit, name, schema, column });
    kept.add(column);
  }
  const unfilled = table.columns.find((each) =>
    !kept.has(each) && each.notNull && !each.hasDefault
  );
  // A trigger may fill it.
  if (unfilled !== undefined && !table.reactive) {
    return `column ${quote(unfilled.name)} is NOT NULL. Add it to state, or give it a default.`;
  }
  return { table, key, spell, fields, pace: paceOf(table, key, [...kept]) };
}

// Whatever might refuse a state must either see every state, or be checkable without a write.
function paceOf(table: Table, key: Column, kept: readonly Column[]): Pace {
  if (table.reactive) return "events";
  const checkable = ({ columns }: Condition): boolean =>
    columns.every((name) => kept.some((column) => column.name === name));
  const unique = table.columns.filter((each) => each === key || each.fresh && !kept.includes(each));
  const harmless = ({ keys, exclusive, predicate }: Index): boolean =>
    !keys.includes(null) && (predicate === null || checkable(predicate)) &&
    (!exclusive || unique.some(({ name }) => keys.length === 1 && keys[0] === name));
  return !table.guarded && !table.deferrable && table.checks.every(checkable) &&
      table.indexes.every(harmless) && !table.columns.some(({ computed }) => computed)
    ? "page"
    : "steps";
}

// A camelCase name also finds its snake_case column, whatever transform the client has.
function columnFor({ columns }: Table, name: string): Column | undefined {
  const snake = name.replace(/(?<!^)[A-Z]/g, "_$&").toLowerCase();
  const camel = (text: string): string => text.replace(/_(.)/g, (_, next) => next.toUpperCase());
  return columns.find((column) => column.name === name) ??
    columns.find((column) => column.name === snake || camel(column.name) === name);
}

/** Names a column and its type in a message. */
export function describeColumn({ name, declared }: Column): string {
  return `${quote(name)} (${quote(declared).slice(1, -1)})`;
}
