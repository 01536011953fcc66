import type postgres from "postgres";

/** A postgres.js 4 client, whatever its transforms and custom types. */
export type Client = postgres.Sql<Record<never, never>>;

/** Anything that runs queries: a client or a transaction. */
export type Queryable = Pick<postgres.ISql, "unsafe" | "typed">;

/** A parameter. It is sent as `text`, so the SQL casts it: `$1::bigint`, `$2::json`. */
export type Parameter = string | number | boolean | null;

/** A row as the server printed it. Booleans are `"t"` and `"f"`. */
export type TextRow = Record<string, string | null>;

const TEXT_OID = 25;
const asText = (): null => null;

/**
 * Builds one of our own statements. Everything travels as text in both directions, so that no
 * transform, parser or codec on the user's client can touch it. Like any postgres.js query it is
 * lazy, and `.values()` gives its rows as arrays.
 */
export function query<Row extends object = TextRow>(
  sql: Queryable,
  text: string,
  parameters: readonly Parameter[] = [],
): postgres.PendingQuery<Row[]> {
  const typed = parameters.map((value) => sql.typed(value === null ? null : `${value}`, TEXT_OID));
  return sql.unsafe<Row[]>(text, typed, { prepare: true, simple: false })
    .transform(false)
    .parsers(asText);
}

/** Quotes one identifier. */
export function identifier(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** Quotes a string constant, whatever `standard_conforming_strings` is. */
export function literal(text: string): string {
  return `E'${text.replaceAll("\\", "\\\\").replaceAll("'", "''")}'`;
}
