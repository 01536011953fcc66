import { err, ok, type Result } from "neverthrow";
import type { RunError } from "../../core/errors.ts";
import type { Projector } from "../../core/projector.ts";
import { asRebuildBusy, checkRebuild, swapBackoff } from "../../core/rebuild.ts";
import { asRebuild } from "../../core/rebuild_name.ts";
import { sleep } from "../../postgres/alarm.ts";
import { guardedConnection, SILENCE_TIMEOUT_MS } from "../../postgres/guarded_connection.ts";
import {
  checkRun,
  leadAllLanes,
  type RunOptions,
  runProjection,
} from "../../projection/run_projection.ts";
import { addUp, afterSwap, buildAndSwap, type RebuildOutcome } from "./build_and_swap.ts";
import { openShadow } from "./open_shadow.ts";

export type { RebuildOutcome };

/** What a rebuild takes. `mode` is that of the run that follows the swap. */
export interface RebuildOptions extends RunOptions {
  /**
   * DDL that turns empty copies of the live tables into the new ones, such as
   * `alter table totals add column orders integer not null`. Name the tables without a schema. A
   * change of columns needs a higher `revision`.
   */
  readonly alter?: string;
}

// A runner of the old code may lead for a moment after the swap, until it finds itself outdated.
const BATCH_TRIES_TO_LEAD = 4;

/**
 * Builds a projector's declared tables afresh beside the live ones, catches up with the live
 * projector, and swaps tables and progress in one transaction. Then it runs as `runProjection`
 * does, unless another runner has taken over. Readers see the old model or the new one, whole.
 * Until the swap the live model is untouched, every event is `replaying`, and no after-commit
 * action runs. Called again after any end short of the swap, it resumes.
 */
export async function rebuildProjection(
  projector: Projector,
  options: RebuildOptions,
): Promise<Result<RebuildOutcome, RunError>> {
  const valid = checkRun(projector, options).andThen(() => checkRebuild(projector, options.alter));
  if (valid.isErr()) return err(valid.error);
  const { destination, leadershipTimeoutMs: timeoutMs = SILENCE_TIMEOUT_MS } = options;

  const rebuilt = await leadAllLanes(asRebuild(projector), options, async (leaders, plan) => {
    const shadow = await openShadow(leaders[0], projector, options);
    if (shadow.isErr()) return err(shadow.error);
    const rebuild = { ...options, projector, leaders, plan, shadow: shadow.value };
    const connection = guardedConnection(destination.sql, { timeoutMs });
    return await buildAndSwap(rebuild, connection).finally(connection.close);
  });
  if (rebuilt.isErr()) return err(asRebuildBusy(projector.name, rebuilt.error));
  return rebuilt.value.swapped ? await carryOn(projector, options, rebuilt.value) : rebuilt;
}

async function carryOn(
  projector: Projector,
  options: RunOptions,
  rebuilt: RebuildOutcome,
): Promise<Result<RebuildOutcome, RunError>> {
  const { mode, signal } = options;
  for (let attempt = 1; !signal?.aborted; attempt++) {
    const ran = await runProjection(projector, options);
    if (ran.isOk()) return ok({ ...addUp(rebuilt, ran.value), swapped: true });
    if (ran.error.kind !== "LeadershipBusy") return err(afterSwap(ran.error));
    if (mode !== "continuous" && attempt === BATCH_TRIES_TO_LEAD) return ok(rebuilt);
    await sleep(swapBackoff(attempt, Math.random()), signal);
  }
  return ok({ ...rebuilt, kind: "Cancelled" });
}
