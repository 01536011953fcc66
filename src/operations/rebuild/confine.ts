import { err, ok } from "neverthrow";
import type { Problem } from "../../core/checks.ts";
import { describeCause, quote } from "../../core/describe.ts";
import { isMisdirected, rebuildRefused } from "../../core/rebuild.ts";
import { query, type Queryable } from "../../postgres/query.ts";
import type { Applier } from "../../projection/applier.ts";
import { blameDatabase } from "../../projection/lending_transaction.ts";
import { oidsOf, type Shadow } from "./shadow.ts";

/** What a transaction may not do outside the shadow schema. */
export interface Bounds {
  /** Read a live table, which would mix the old model into the new. */
  readonly liveReads: boolean;
  /** Write to a table that the projector does not declare. */
  readonly otherWrites: boolean;
}

// Unlike locks, these counts outlast a savepoint that was rolled back.
const LIVE_USE = `(select sum(pg_stat_get_xact_tuples_inserted(id) + pg_stat_get_xact_numscans(id)
  + pg_stat_get_xact_tuples_updated(id)) from unnest($1::oid[]) id)`;

const ENTER = `select ${LIVE_USE} as used,
  set_config('search_path',
    concat_ws(', ', quote_ident($2), nullif(current_setting('search_path'), '')), true)`;

// Whatever route a statement takes to a table, be it a trigger, a function or a view, it leaves a
// lock on it until the transaction ends.
const STRAY = `select coalesce((
  select relation::regclass::text from pg_locks left join pg_class c on c.oid = relation,
    lateral (select mode not in ('AccessShareLock', 'RowShareLock')) as locked (to_write)
  where pid = pg_backend_pid() and locktype = 'relation' and case
    when relation = any ($1::oid[]) then to_write or $3::boolean
    else to_write and $4::boolean and relkind in ('r', 'p', 'f', 'm') and relpersistence <> 't'
      and relnamespace not in (select oid from pg_namespace where nspname in ($2, 'pg_catalog'))
  end limit 1
), case when ${LIVE_USE} > $5::numeric then 'a live table' end) as stray`;

const WAY_OUT = "Name its declared tables without a schema, and write to any other table only " +
  "when replaying is false";

/** Names a table that the transaction has used out of bounds. `used` is what entering gave. */
export async function strayOf(
  sql: Queryable,
  { schema, tables }: Pick<Shadow, "schema" | "tables">,
  { liveReads, otherWrites }: Bounds,
  used: string | null = null,
): Promise<Problem> {
  const parameters = [oidsOf(tables), schema, liveReads, otherWrites, used];
  const [{ stray }] = await query(sql, STRAY, parameters);
  if (stray !== null) return `its SQL reached ${quote(stray)}, outside the rebuild. ${WAY_OUT}`;
}

/** Points an applier at the shadow tables, and refuses a batch that went out of bounds. */
export function confine(name: string, shadow: Shadow, bounds: Bounds, applier: Applier): Applier {
  const doing = `rebuild projector ${quote(name)}`;
  return async (lend, deliveries, timeIsUp) => {
    const entered = await lend(async (tx) =>
      (await query(tx, ENTER, [oidsOf(shadow.tables), shadow.schema]))[0].used
    );
    if (entered.isErr()) return err(blameDatabase(doing, entered.error));
    const applied = await applier(lend, deliveries, timeIsUp);
    // Deferred triggers run now, or what they write would come after the check.
    const settled = applied.isErr()
      ? applied
      : await lend((tx) => query(tx, "set constraints all immediate"));

    // This comes even after a failure, which going astray may have caused: Skip must not hide it.
    const stray = await lend((tx) => strayOf(tx, shadow, bounds, entered.value));
    if (stray.isOk() && stray.value !== undefined) return err(rebuildRefused(name, stray.value));
    if (settled.isOk()) {
      return stray.mapErr((error) => blameDatabase(doing, error)).andThen(() => applied);
    }
    // An SQL error has taken the locks with it, and is then the only evidence.
    const { kind, cause } = settled.error;
    if (kind !== "Failed" || !isMisdirected(cause, shadow.schema)) return err(settled.error);
    const reason = `its SQL does not fit the rebuilt tables (${describeCause(cause)}). ${WAY_OUT}`;
    return err(rebuildRefused(name, reason, cause));
  };
}

/** Makes an applier take every event as a replay, and drops its after-commit actions. */
export function asReplay(applier: Applier): Applier {
  return async (lend, deliveries, timeIsUp) => {
    const replayed = deliveries.map((delivery) => ({ ...delivery, replaying: true }));
    const applied = await applier(lend, replayed, timeIsUp);
    return applied.andThen(({ count }) => ok({ count, afterCommit: [] }));
  };
}
