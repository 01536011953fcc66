import { err, ok, type Result } from "neverthrow";
import { createHash } from "node:crypto";
import type { LeadershipLost } from "../../core/errors.ts";
import { rebuildName } from "../../core/rebuild_name.ts";
import { identifier, query, type Queryable } from "../../postgres/query.ts";
import type { Destination } from "../../projection/destination.ts";
import { type Leader, leadershipLost } from "../../projection/take_leadership.ts";

/** One of a projector's declared tables. */
export interface LiveTable {
  readonly oid: string;
  readonly schema: string;
  readonly name: string;
}

/** The schema in which a rebuild keeps a table of the same name for each live one. */
export interface Shadow {
  readonly schema: string;
  /** The live tables. A fold's own is first. */
  readonly tables: readonly LiveTable[];
  /** The live tables' definition when they were copied. */
  readonly copied: string;
}

/** A short stand-in for some text. */
export function digest(...parts: string[]): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 32);
}

/** The name of the schema for a projector's rebuild. */
export function shadowSchema(destination: Destination, projector: string): string {
  return `tidemark_rebuild_${digest(destination.schema, projector)}`;
}

/** SQL for a live table, or for its shadow when given that schema. */
export function qualified(table: LiveTable, schema: string = table.schema): string {
  return `${identifier(schema)}.${identifier(table.name)}`;
}

/** The tables as a parameter for `::oid[]`. */
export function oidsOf(tables: readonly LiveTable[]): string {
  return `{${tables.map(({ oid }) => oid)}}`;
}

/** Changes a setting until the transaction ends. */
export async function setLocal(sql: Queryable, name: string, value: string): Promise<void> {
  await query(sql, "select set_config($1, $2, true)", [name, value]);
}

/** Proves that a term stands, and keeps any other from starting until the transaction ends. */
export async function holdTerm(
  sql: Queryable,
  { projector, lane, term, destination }: Leader,
): Promise<Result<void, LeadershipLost>> {
  const held = await query(
    sql,
    `select from ${identifier(destination.schema)}.leaders
     where projector = $1 and lane = $2::int and term = $3::uuid for update`,
    [projector.name, lane, term],
  );
  return held.length > 0 ? ok() : err(leadershipLost(projector.name));
}

/** Drops a shadow schema with all that is in it, and tells whether there was one. */
export async function dropShadow(sql: Queryable, schema: string): Promise<boolean> {
  const found = await query(sql, "select from pg_namespace where nspname = $1", [schema]);
  await sql.unsafe(`drop schema if exists ${identifier(schema)} cascade`);
  return found.length > 0;
}

/** Deletes a rebuild's rows from some of the destination's tables. */
export async function forgetRebuild(
  sql: Queryable,
  { schema }: Destination,
  projector: string,
  tables: readonly ("progress" | "dead_letters" | "leaders")[],
): Promise<void> {
  for (const table of tables) {
    const remove = `delete from ${identifier(schema)}.${table} where projector = $1`;
    await query(sql, remove, [rebuildName(projector)]);
  }
}
