import { err, ok, type Result } from "neverthrow";
import { rebuildRefused } from "../../core/rebuild.ts";
import type { ConfigurationError } from "../../core/errors.ts";
import { rebuildName } from "../../core/rebuild_name.ts";
import type { Cursor } from "../../core/source.ts";
import { identifier, query, type Queryable } from "../../postgres/query.ts";
import type { Destination } from "../../projection/destination.ts";
import type { ProgressRow } from "../../projection/progress_rows.ts";
import { recordReplay } from "../../projection/record_replay.ts";
import { describeTables } from "./describe_tables.ts";
import { obstacleOf } from "./obstacles.ts";
import { forgetRebuild, oidsOf, qualified, setLocal, type Shadow } from "./shadow.ts";

// Readers queue behind a swap that waits for its locks. This is also far below the server's
// deadlock_timeout, so a reader that takes the tables in another order is never the one to give way.
const READERS_WAIT_MS = 40;

// GRANT takes no lock, so only a second look shows one that came in while the locks were taken.
const PRIVILEGES = `select array(select relacl::text from pg_class where oid = any ($1::oid[])
  union all select attacl::text from pg_attribute where attrelid = any ($1::oid[]) order by 1) as acl`;

/** Puts a rebuild's progress and dead letters in place of the live ones, and ends every term. */
export async function swapProgress(
  sql: Queryable,
  destination: Destination,
  name: string,
  live: readonly ProgressRow[],
  end: Cursor | undefined,
): Promise<void> {
  const schema = identifier(destination.schema);
  const run = (text: string): PromiseLike<unknown> => query(sql, text, [name, rebuildName(name)]);
  await recordReplay(sql, destination.schema, live, false);
  // Rows that a first run has added meanwhile are not held. They stay, and make the move fail.
  if (live.length > 0) {
    await query(sql, `delete from ${schema}.progress where projector = $1`, [name]);
  }
  await run(`update ${schema}.progress
    set projector = $1, generation = default, updated_at = clock_timestamp() where projector = $2`);
  if (end !== undefined) {
    await query(
      sql,
      `update ${schema}.progress set position = $2::bigint, event_id = $3,
         event_count = $4::bigint, epoch = $5 where projector = $1`,
      [name, end.position, end.eventId, end.count, end.epoch],
    );
  }
  // A redrive is a replay unless the live projector skipped the event too, and so still owes it.
  await run(`update ${schema}.dead_letters built set replaying = not exists (
      select from ${schema}.dead_letters
      where projector = $1 and position = built.position and not replaying
    ) where projector = $2`);
  await query(sql, `delete from ${schema}.dead_letters where projector = $1`, [name]);
  await run(`update ${schema}.dead_letters set projector = $1 where projector = $2`);
  // A new id is a new advisory lock, so nobody has to wait for an idle old leader to notice.
  await query(
    sql,
    `update ${schema}.leaders set id = default, term = null, pid = null, lease_until = null,
       halt = null where projector = $1`,
    [name],
  );
  await forgetRebuild(sql, destination, name, ["leaders"]);
}

/** Keeps DDL and vacuum away from both sets of tables. It holds up no reader and no writer. */
export async function steadyTables(sql: Queryable, { schema, tables }: Shadow): Promise<void> {
  const all = tables.flatMap((table) => [qualified(table), qualified(table, schema)]);
  await sql.unsafe(`lock table ${all} in share update exclusive mode`);
}

/** Replaces the live tables with their shadows. Readers wait from here until the commit. */
export async function swapTables(
  sql: Queryable,
  name: string,
  { schema, tables, copied }: Shadow,
): Promise<Result<void, ConfigurationError>> {
  const privileges = async (): Promise<string | null> =>
    (await query(sql, PRIVILEGES, [oidsOf(tables)]))[0].acl;
  const changed = rebuildRefused(
    name,
    "the definition of its live tables changed during the rebuild, and a swap would undo that. " +
      "Rebuild again, which starts afresh",
  );
  const before = await privileges();
  const obstacle = await obstacleOf(sql, tables);
  if (obstacle !== undefined) return err(rebuildRefused(name, obstacle));
  if ((await describeTables(sql, tables)).fingerprint !== copied) return err(changed);

  const statistics = await query<{ name: string }>(
    sql,
    "select stxname as name from pg_statistic_ext where stxnamespace = to_regnamespace($1)",
    [schema],
  );
  const live = tables.map((table) => qualified(table));
  const moves = [
    ...tables.map((table) =>
      `alter table ${qualified(table, schema)} set schema ${identifier(table.schema)}`
    ),
    ...statistics.map((each) =>
      `alter statistics ${identifier(schema)}.${identifier(each.name)}
       set schema ${identifier(tables[0].schema)}`
    ),
  ];
  await setLocal(sql, "lock_timeout", `${Math.ceil(READERS_WAIT_MS / tables.length)}ms`);
  const shadows = tables.map((table) => qualified(table, schema));
  await sql.unsafe(`lock table ${shadows}, ${live} in access exclusive mode`);
  if (await privileges() !== before) return err(changed);
  // Without CASCADE, the server itself refuses anything that came to depend on them just now.
  await sql.unsafe(`drop table ${live}; ${moves.join(";")}; drop schema ${identifier(schema)}`);
  return ok();
}
