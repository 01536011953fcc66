import { safeParse } from "valibot";
import { type RowFormat, valueOrDefault } from "./fold.ts";
import { refuse } from "./fold_codec.ts";
import type { Column } from "./fold_column.ts";
import { describeColumn, type Field, type Layout } from "./fold_layout.ts";

/** A row's state as text, one cell for each field of its {@link Layout}. */
export type Cells = readonly (string | null)[];

/** Stores keys and states exactly as a table's columns would. */
export function tableFormat(layout: Layout, lanes: number): RowFormat<string, Cells> {
  const { key: keyColumn, spell, fields } = layout;
  const nullable = fields.map(takesNull);
  return {
    idOf(key) {
      try {
        const text = `${key}`;
        const id = spell(text);
        // Lanes go by spelling, so two spellings would put one row in two lanes.
        if (lanes > 1 && id !== text) refuse("is not spelt as the column spells it, as lanes need");
        return id;
      } catch (cause) {
        throw refused("Cannot store a key in", keyColumn, cause);
      }
    },
    write: (state, before) =>
      fields.map((field, at) => {
        try {
          return cellOf(field, valueOrDefault(state[field.name], field.schema), before?.[at]);
        } catch (cause) {
          throw refused("Cannot store the state in", field.column, cause);
        }
      }),
    read(cells) {
      const state: Record<string, unknown> = {};
      for (let at = 0; at < fields.length; at++) {
        const { name, codec, column } = fields[at];
        const text = cells[at];
        try {
          if (text !== null) state[name] = codec.decode(text);
          else if (nullable[at]) state[name] = null;
        } catch (cause) {
          throw refused("Cannot read the state from", column, cause);
        }
      }
      return state;
    },
  };
}

/** The failure for a value that the server would not give back as it was written. */
export function respelt(column: Column): RangeError {
  const cause = new RangeError("would be read back differently; spell it as PostgreSQL prints it");
  return refused("Cannot store the state in", column, cause);
}

function cellOf({ codec, column }: Field, value: unknown, before?: string | null): string | null {
  if (value !== null && value !== undefined) return codec.encode(value, before);
  // JSON has a null of its own, which stays where it was, and serves where SQL's is not allowed.
  const json = !column.array && (column.builtin === "json" || column.builtin === "jsonb");
  if (json && value === null && (column.notNull || before === "null")) return "null";
  return column.notNull ? refuse("is missing, and the column is NOT NULL") : null;
}

// SQL has one NULL for both null and undefined. The field's schema says which it is read as.
function takesNull({ schema }: Field): boolean {
  try {
    return safeParse(schema, null).success;
  } catch {
    return false;
  }
}

function refused(action: string, column: Column, cause: unknown): RangeError {
  const reason = (cause as Error).message;
  return new RangeError(`${action} column ${describeColumn(column)}: the value ${reason}`);
}
