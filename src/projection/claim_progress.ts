import { err, ok, Result } from "neverthrow";
import { quote } from "../core/describe.ts";
import type { AccessError, IdentityError, LeadershipLost } from "../core/errors.ts";
import {
  checkIdentity,
  filterChanged,
  filterOf,
  type Identity,
  identityOf,
  type Progress,
} from "../core/progress.ts";
import type { Source } from "../core/source.ts";
import { databaseError } from "../postgres/database_error.ts";
import { identifier, query, type Queryable } from "../postgres/query.ts";
import { progressRows } from "./progress_rows.ts";
import { type Leader, leadershipLost } from "./take_leadership.ts";

/** How claiming progress can fail. */
export type ClaimError = AccessError | IdentityError | LeadershipLost;

/**
 * Gives a leader its lane's progress, starting it at the beginning if there is none. Progress that
 * was built from another source, selection or definition is refused, and left as it is.
 */
export async function claimProgress(
  leader: Leader,
  source: Source,
): Promise<Result<Progress, ClaimError>> {
  const { projector, lane, destination, connection } = leader;
  const storeId = await source.storeId();
  if (storeId.isErr()) return err(storeId.error);
  const identity = identityOf(projector, source.id, storeId.value);

  const claimed = await connection.transaction<Progress, ClaimError>(async (tx) => {
    const [, rows] = await Promise.all([
      startProgress(tx, destination.schema, projector.name, identity),
      progressRows(tx, destination.schema, projector.name),
    ]);
    // Every lane is checked: two definitions that start at once may each have added some rows.
    const checks = rows.map((row) => checkIdentity(projector.name, row.identity, identity));
    const same = Result.combine(checks);
    if (same.isErr()) return err(same.error);
    const progress = rows.find((row) => row.lane === lane);
    if (progress === undefined) return err(leadershipLost(projector.name));
    if (progress.identity.filter === identity.filter) return ok(progress);

    const difference = await source.firstDifference(
      JSON.parse(progress.identity.filter),
      filterOf(projector),
      progress.cursor.position,
    );
    if (difference.isErr()) return err(difference.error);
    if (difference.value !== null) return err(filterChanged(progress, identity, difference.value));
    await query(
      tx,
      `update ${identifier(destination.schema)}.progress set filter = $4
       where projector = $1 and lane = $2::int and generation = $3::uuid and position = $5::bigint`,
      [projector.name, lane, progress.generation, identity.filter, progress.cursor.position],
    );
    return ok({ ...progress, identity });
  });
  return claimed.mapErr((failure) => {
    if (failure.kind === "Refused") return failure.error;
    if (connection.lost.aborted) return leadershipLost(projector.name, failure.cause);
    return databaseError(`read the progress of projector ${quote(projector.name)}`, failure.cause);
  });
}

// All lanes start together, so that no runner can begin a lane of a different split.
function startProgress(
  tx: Queryable,
  schema: string,
  name: string,
  { sourceId, storeId, selectionId, filter, revision, lanes, laneKey }: Identity,
): PromiseLike<unknown> {
  const table = `${identifier(schema)}.progress`;
  return query(
    tx,
    `insert into ${table}
       (projector, lane, source_id, store_id, selection_id, filter, revision, lanes, lane_key)
     select $1, lane, $2, $3, $4, $5, $6::int, $7::int, $8 from generate_series(0, $7::int - 1) lane
     where not exists (select from ${table} where projector = $1)
     on conflict do nothing`,
    [name, sourceId, storeId, selectionId, filter, revision, lanes, laneKey],
  ).execute();
}
