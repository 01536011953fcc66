import { err, ok, type Result } from "neverthrow";
import { describeCause, quote } from "../../core/describe.ts";
import type { ConfigurationError, RunError } from "../../core/errors.ts";
import { identityOf } from "../../core/progress.ts";
import type { Projector } from "../../core/projector.ts";
import {
  checkSameLog,
  definitionOf,
  limitsOf,
  rebuildRefused,
  revisionProblem,
  standingOf,
} from "../../core/rebuild.ts";
import type { Source } from "../../core/source.ts";
import { identifier, literal, query, type Queryable } from "../../postgres/query.ts";
import type { Lend } from "../../projection/lender.ts";
import {
  blameDatabase,
  type LendingError,
  lendingTransaction,
} from "../../projection/lending_transaction.ts";
import { progressRows } from "../../projection/progress_rows.ts";
import { resolveTables } from "../../projection/resolve_tables.ts";
import type { Leader } from "../../projection/take_leadership.ts";
import { strayOf } from "./confine.ts";
import { columnsOf, describeTables, type Description } from "./describe_tables.ts";
import { leftoverOf, lostRowsOf, obstacleOf } from "./obstacles.ts";
import {
  digest,
  dropShadow,
  forgetRebuild,
  holdTerm,
  type LiveTable,
  oidsOf,
  qualified,
  setLocal,
  type Shadow,
  shadowSchema,
} from "./shadow.ts";

type Failure = RunError | LendingError;

// SQL of the user's that names a live table queues its readers while it waits for the lock.
const USER_LOCK_TIMEOUT = "50ms";

/**
 * Gives the shadow tables of a rebuild: those that an earlier call left, if nothing that they were
 * made from has changed, or else new and empty ones. A refusal changes nothing.
 */
export async function openShadow(
  leader: Leader,
  projector: Projector,
  { source, alter }: { readonly source: Source; readonly alter?: string },
): Promise<Result<Shadow, RunError>> {
  const { destination, connection } = leader;
  const { name } = projector;
  const storeId = await source.storeId();
  if (storeId.isErr()) return err(storeId.error);
  const identity = identityOf(projector, source.id, storeId.value);
  const schema = shadowSchema(destination, name);
  const doing = `prepare the rebuild of projector ${quote(name)}`;

  const opened = await lendingTransaction<Shadow, Failure>(connection, doing, async (sql, lend) => {
    const live = await progressRows(sql, destination.schema, name);
    const built = await progressRows(sql, destination.schema, leader.projector.name, "for update");
    const same = checkSameLog(live, identity);
    if (same.isErr()) return err(same.error);
    const found = await findTables(sql, projector);
    if (found.isErr()) return err(found.error);
    const tables = found.value;
    const obstacle = await obstacleOf(sql, tables);
    if (obstacle !== undefined) return err(rebuildRefused(name, obstacle));

    const [{ path, note }] = await query<{ path: string; note: string | null }>(
      sql,
      `select concat_ws(', ', $1, nullif(current_setting('search_path'), '')) as path,
         obj_description(to_regnamespace($1), 'pg_namespace') as note`,
      [schema],
    );
    const description = await describeTables(sql, tables);
    const shadow = { schema, tables, copied: description.fingerprint };
    const madeFrom = digest(definitionOf(projector, identity, alter), shadow.copied);
    const wanted = `Tidemark's rebuild of projector ${quote(name)}, from ${madeFrom}`;
    if (note !== wanted || standingOf(built, limitsOf(projector, live)) === "Ahead") {
      await dropShadow(sql, schema);
      await copyTables(sql, shadow, description, wanted);
      await setLocal(sql, "search_path", path);
      const shaped = await shape(sql, lend, projector, shadow, alter);
      if (shaped.isErr()) return err(shaped.error);
      // Last, or the locks that this takes would pass for the user's.
      await forgetRebuild(sql, destination, name, ["progress", "dead_letters"]);
    }
    const problem = revisionProblem(projector, live, await columnsChange(sql, shadow)) ??
      (live.length === 0 ? await lostRowsOf(sql, destination, projector, live, shadow) : undefined);
    if (problem !== undefined) return err(rebuildRefused(name, problem));
    return (await holdTerm(sql, leader)).map(() => shadow);
  });
  return opened.mapErr((error) => blameDatabase(doing, error));
}

async function findTables(
  sql: Queryable,
  projector: Projector,
): Promise<Result<LiveTable[], ConfigurationError>> {
  const { tables = [] } = projector;
  const declared = projector.kind === "fold" ? [projector.table, ...tables] : tables;
  const resolved = await resolveTables(sql, { ...projector, tables: declared });
  return await resolved.asyncMap((names) => lookUp(sql, [...new Set(names)]));
}

async function lookUp(sql: Queryable, names: readonly string[]): Promise<LiveTable[]> {
  return await query<LiveTable>(
    sql,
    `select c.oid, nspname as schema, relname as name
     from json_array_elements_text($1::json) with ordinality as given (name, place)
     join pg_class c on c.oid = to_regclass(given.name) join pg_namespace n on n.oid = relnamespace
     order by place`,
    [JSON.stringify(names)],
  );
}

async function copyTables(
  sql: Queryable,
  shadow: Shadow,
  { script, path }: Description,
  note: string,
): Promise<void> {
  const schema = identifier(shadow.schema);
  // A table's owner needs rights on its schema, to be given the table and to check foreign keys.
  const [{ owners }] = await query(
    sql,
    `select string_agg(distinct relowner::regrole::text, ', ') as owners from pg_class
     where oid = any ($1::oid[])`,
    [oidsOf(shadow.tables)],
  );
  await setLocal(sql, "search_path", `${schema}, ${path}`);
  await sql.unsafe(`create schema ${schema}; comment on schema ${schema} is ${literal(note)};
    grant all on schema ${schema} to ${owners}; ${script}`);
}

// After the user's DDL, `reset` puts in any rows that the model starts with, as before a replay.
async function shape(
  sql: Queryable,
  lend: Lend,
  projector: Projector,
  shadow: Shadow,
  alter: string | undefined,
): Promise<Result<void, Failure>> {
  const { name } = projector;
  await setLocal(sql, "lock_timeout", USER_LOCK_TIMEOUT);
  const ran = await lend(async (tx) => {
    if (alter !== undefined) await tx.unsafe(alter);
    return await projector.reset?.(tx);
  });
  if (ran.isErr()) {
    const { kind, cause } = ran.error;
    const reason = `alter or reset failed on the new tables (${describeCause(cause)})`;
    return err(kind === "Database" ? ran.error : rebuildRefused(name, reason, cause));
  }
  const shadows = await lookUp(sql, shadow.tables.map((table) => qualified(table, shadow.schema)));
  const problem = await strayOf(sql, shadow, { liveReads: false, otherWrites: true }) ??
    (shadows.length < shadow.tables.length
      ? "alter or reset dropped or renamed one of its tables. Change only what is in them"
      : await leftoverOf(sql, shadow.schema, shadows)) ??
    await obstacleOf(sql, shadows) ??
    // A grant takes no lock that would give it away.
    ((await describeTables(sql, shadow.tables)).fingerprint === shadow.copied
      ? undefined
      : "alter or reset changed its live tables. Name them without a schema");
  return problem === undefined ? ok() : err(rebuildRefused(name, problem));
}

async function columnsChange(sql: Queryable, { schema, tables }: Shadow): Promise<boolean> {
  const changed = await query(
    sql,
    `select from pg_class c where c.oid = any ($1::oid[]) and ${columnsOf("c.oid")}
       is distinct from ${columnsOf("format('%I.%I', $2, c.relname)::regclass")}`,
    [oidsOf(tables), schema],
  );
  return changed.length > 0;
}
