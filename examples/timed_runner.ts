// A runner for a scheduled function: it works for a limited time, and is as exact as runProjection.

import { err, ok, type Result, safeTry } from "neverthrow";
import {
  type ApplyProjector,
  claimProgress,
  type Destination,
  fencedTransaction,
  type Leader,
  type RunError,
  type Source,
  takeLeadership,
} from "@tidemark/postgres";
import { type BatchFailure, filterOf, takeBatch } from "@tidemark/postgres/core";

type Timed = Result<{ position: number }, RunError | BatchFailure>;

/** Applies events until it has caught up or `seconds` have passed. Any failure ends the run. */
export async function runFor(
  seconds: number,
  projector: ApplyProjector,
  { source, destination }: { source: Source; destination: Destination },
): Promise<Timed> {
  const leader = await takeLeadership(projector, { destination });
  if (leader.isErr()) return err(leader.error);
  try {
    return await work(projector, leader.value, source, Date.now() + seconds * 1000);
  } finally {
    await leader.value.release();
  }
}

async function work(
  projector: ApplyProjector,
  leader: Leader,
  source: Source,
  deadline: number,
): Promise<Timed> {
  const afterCommit = (): never => {
    throw new Error("This runner has no after-commit actions.");
  };
  return await safeTry(async function* () {
    let progress = yield* await claimProgress(leader, source);
    do {
      const horizon = yield* await source.horizon();
      const request = { after: progress.cursor, horizon, filter: filterOf(projector) };
      const page = yield* await source.read({ ...request, maxEvents: 100, maxBytes: 1_000_000 });
      if (page === "Stale") continue;
      if (page.end.position === progress.cursor.position) break;
      const { deliveries, end } = yield* takeBatch(projector, progress, page, 100);
      progress = yield* await fencedTransaction(leader, progress, async (lend) => {
        for (const { event, replaying } of deliveries) {
          const applied = await lend((tx) =>
            projector.apply(event, { tx, afterCommit, replaying })
          );
          if (applied.isErr()) return err(applied.error);
        }
        return ok(end);
      });
    } while (Date.now() < deadline);
    return ok({ position: progress.cursor.position });
  });
}
