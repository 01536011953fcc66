import { err, ok, Result } from "neverthrow";
import { describeCause, quote } from "../core/describe.ts";
import {
  type AccessError,
  type CommitIndeterminate,
  configuration,
  type IdentityError,
  type LeadershipBusy,
  type LeadershipLost,
  type ResetFailed,
  type RunError,
} from "../core/errors.ts";
import { laneCount } from "../core/lanes.ts";
import { checkIds } from "../core/progress.ts";
import type { Projector } from "../core/projector.ts";
import type { RunOutcome } from "../core/run.ts";
import { identifier, query, type Queryable } from "../postgres/query.ts";
import type { Lend } from "./lender.ts";
import { type LendingError, lendingTransaction } from "./lending_transaction.ts";
import { openApplier } from "./open_applier.ts";
import { progressRows } from "./progress_rows.ts";
import { mayBeRewound, recordReplay } from "./record_replay.ts";
import { resolveTables } from "./resolve_tables.ts";
import { leadAllLanes, runLanes, type RunOptions } from "./run_projection.ts";
import { type Leader, leadershipBusy, leadershipLost } from "./take_leadership.ts";

/** What a reset can fail with. Only after `CommitIndeterminate` may anything have changed. */
export type ResetError =
  | AccessError
  | CommitIndeterminate
  | IdentityError
  | LeadershipBusy
  | LeadershipLost
  | ResetFailed;

// Readers of the model queue behind a TRUNCATE that waits, so it must not wait long.
const LOCK_TIMEOUT = "5s";

/**
 * Empties a projector's model and deletes its progress and dead letters, in one transaction. It
 * leads while it does so, and checks the stored source id and selection id but nothing else. A
 * projector with neither `reset` nor `tables` is refused.
 */
export function resetProjection(
  projector: Projector,
  options: RunOptions,
): Promise<Result<void, ResetError>> {
  return leadAllLanes(projector, options, ([leader]) => reset(leader, options));
}

/** Resets a projector and runs it from the first event, without giving up leadership between. */
export function replayProjection(
  projector: Projector,
  options: RunOptions,
): Promise<Result<RunOutcome, ResetError | RunError>> {
  return leadAllLanes<RunOutcome, ResetError | RunError>(
    projector,
    options,
    async (leaders, plan) => {
      const runnable = await checkRunnable(leaders[0], options);
      // A replay that cannot begin, or is cancelled first, leaves the model as it is.
      const wasReset = runnable.isErr() || options.signal?.aborted
        ? runnable
        : await reset(leaders[0], options);
      return wasReset.isErr() ? err(wasReset.error) : await runLanes(leaders, { ...options, plan });
    },
  );
}

async function checkRunnable(
  { projector, connection }: Leader,
  { source }: RunOptions,
): Promise<Result<unknown, AccessError>> {
  const reachable = await source.storeId();
  // A reset function may be what gives a fold's table its shape.
  if (reachable.isErr() || projector.reset !== undefined) return reachable;
  return await openApplier(connection.sql, projector, 0, undefined);
}

async function reset(leader: Leader, { source }: RunOptions): Promise<Result<void, ResetError>> {
  const { projector, destination, connection } = leader;
  const { name } = projector;
  if (projector.reset === undefined && projector.tables === undefined) {
    return err(configuration(
      `Projector ${quote(name)} cannot be reset: it would apply every event again to a filled ` +
        "model. Declare its tables, or give it a reset function.",
    ));
  }
  const schema = identifier(destination.schema);
  const result = await lendingTransaction<unknown, ResetError | LendingError>(
    connection,
    `reset projector ${quote(name)}`,
    async (sql, lend) => {
      // Progress is locked before the model is emptied, so no runner's write can land in between.
      const rows = await progressRows(sql, destination.schema, name, "for update");
      const given = { sourceId: source.id, selectionId: projector.selection.id };
      const same = Result.combine(rows.map(({ identity }) => checkIds(name, identity, given)));
      if (same.isErr()) return same;
      const alone = await leadsAlone(sql, leader);
      if (alone.isErr()) return alone;
      await recordReplay(sql, destination.schema, rows, await mayBeRewound(source, rows));
      await query(sql, `delete from ${schema}.progress where projector = $1`, [name]);
      await query(sql, `delete from ${schema}.dead_letters where projector = $1`, [name]);
      await query(sql, `update ${schema}.leaders set halt = null where projector = $1`, [name]);
      return await emptyModel(sql, lend, projector);
    },
  );
  return result.map(() => {}).mapErr((error) =>
    error.kind !== "Failed" ? error : {
      kind: "ResetFailed",
      message:
        `Projector ${quote(name)} could not empty its model (${describeCause(error.cause)}). ` +
        "Nothing was changed.",
      cause: error.cause,
    }
  );
}

// The stored progress may have more lanes than the definition that this leader took its own from.
async function leadsAlone(
  sql: Queryable,
  { projector, lane, term, destination }: Leader,
): Promise<Result<void, LeadershipBusy | LeadershipLost>> {
  const schema = identifier(destination.schema);
  const [{ kept }] = await query(
    sql,
    `select ${schema}.keep_leadership($1, $2::int, $3::uuid) as kept`,
    [projector.name, lane, term],
  );
  if (kept !== "t") return err(leadershipLost(projector.name));
  const [other] = await query(
    sql,
    `select pid from ${schema}.leadership where projector = $1 and lane >= $2::int and led`,
    [projector.name, laneCount(projector)],
  );
  return other === undefined ? ok() : err(leadershipBusy(projector.name, other.pid));
}

async function emptyModel(
  sql: Queryable,
  lend: Lend,
  projector: Projector,
): Promise<Result<unknown, ResetError | LendingError>> {
  if (projector.reset !== undefined) return await lend((tx) => projector.reset?.(tx));
  const tables = await resolveTables(sql, projector);
  if (tables.isErr()) return tables;
  await query(sql, "select set_config('lock_timeout', $1, true)", [LOCK_TIMEOUT]);
  return await lend((tx) => tx.unsafe(`truncate ${tables.value.join(", ")}`));
}
