import { err, type Result } from "neverthrow";
import { checkProjector } from "../../core/check_projector.ts";
import { quote } from "../../core/describe.ts";
import type {
  AccessError,
  CommitIndeterminate,
  LeadershipBusy,
  LeadershipLost,
} from "../../core/errors.ts";
import type { Projector } from "../../core/projector.ts";
import { asRebuildBusy } from "../../core/rebuild.ts";
import { asRebuild } from "../../core/rebuild_name.ts";
import { blameDatabase, lendingTransaction } from "../../projection/lending_transaction.ts";
import { type LeadershipOptions, takeLeadership } from "../../projection/take_leadership.ts";
import { dropShadow, forgetRebuild, holdTerm, shadowSchema } from "./shadow.ts";

/** What abandoning a rebuild can fail with. It is always safe to call again. */
export type AbandonError = AccessError | CommitIndeterminate | LeadershipBusy | LeadershipLost;

/**
 * Removes all that an unfinished rebuild of a projector has left, in one transaction, and tells
 * whether there was one. It never touches the live model. A rebuild that is running is refused, as
 * `LeadershipBusy`: cancel it first.
 */
export async function abandonRebuild(
  projector: Projector,
  options: LeadershipOptions,
): Promise<Result<boolean, AbandonError>> {
  const valid = checkProjector(projector);
  if (valid.isErr()) return err(valid.error);
  // Every rebuild leads lane 0, however many lanes it has.
  const taken = await takeLeadership(asRebuild(projector), { ...options, lane: 0 });
  if (taken.isErr()) return err(asRebuildBusy(projector.name, taken.error));
  const leader = taken.value;
  const { destination, connection } = leader;
  const doing = `abandon the rebuild of projector ${quote(projector.name)}`;
  const abandoned = await lendingTransaction(connection, doing, async (sql) => {
    // Progress goes first: that waits for any lane that is still at work, and fences it out.
    await forgetRebuild(sql, destination, projector.name, ["progress", "dead_letters"]);
    return await (await holdTerm(sql, leader)).asyncMap(async () => {
      await forgetRebuild(sql, destination, projector.name, ["leaders"]);
      return await dropShadow(sql, shadowSchema(destination, projector.name));
    });
  });
  await leader.release();
  return abandoned.mapErr((error) => blameDatabase(doing, error));
}
