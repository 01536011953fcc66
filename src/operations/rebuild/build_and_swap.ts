import { err, ok, type Result } from "neverthrow";
import { quote } from "../../core/describe.ts";
import type { RunError } from "../../core/errors.ts";
import { notify } from "../../core/observer.ts";
import type { Progress } from "../../core/progress.ts";
import {
  isCloseEnough,
  snapshotPatience,
  swapBackoff,
  type SwapDelayed,
  swapDelayed,
} from "../../core/rebuild.ts";
import type { RunOutcome } from "../../core/run.ts";
import { sleep } from "../../postgres/alarm.ts";
import { databaseError } from "../../postgres/database_error.ts";
import type { GuardedConnection } from "../../postgres/guarded_connection.ts";
import { runAfterCommit } from "../../projection/after_commit.ts";
import { progressRows } from "../../projection/progress_rows.ts";
import { leadershipLost } from "../../projection/take_leadership.ts";
import { followLive, type Rebuild } from "./follow_live.ts";
import { describeHolders, outlastSnapshots } from "./old_snapshots.ts";
import { qualified, type Shadow } from "./shadow.ts";
import { type Swapped, trySwap } from "./try_swap.ts";

/** How a rebuild ended well. Its counts take in the rebuild and the run that followed the swap. */
export interface RebuildOutcome extends RunOutcome {
  /** Whether the new tables are live. If not, the same call resumes the rebuild. */
  readonly swapped: boolean;
}

type Ended = RunError | { readonly kind: "Cancelled" | "Stopped" };

const REPORT_EVERY_MS = 1000;

/** Chases the live projector and tries to swap, until that works or something ends the rebuild. */
export async function buildAndSwap(
  rebuild: Rebuild,
  connection: GuardedConnection,
): Promise<Result<RebuildOutcome, RunError>> {
  const { projector: { name }, shadow, signal, observer, leaders: [leader] } = rebuild;
  const { sql } = connection;
  const progressOf = (projector: string): Promise<Progress[]> =>
    progressRows(sql, leader.destination.schema, projector);
  let total: RunOutcome = { kind: "Cancelled", position: 0, processed: 0, skipped: 0 };

  async function follow(live: readonly Progress[]): Promise<Result<void, Ended>> {
    return (await followLive(rebuild, live)).andThen((pass) => {
      total = addUp(total, pass);
      return pass.kind === "CaughtUp" ? ok() : err({ kind: pass.kind });
    });
  }

  async function chase(): Promise<Result<void, Ended>> {
    for (let previousMs = Infinity;;) {
      const start = performance.now();
      const followed = await follow(await progressOf(name));
      const passMs = performance.now() - start;
      if (followed.isErr() || isCloseEnough(passMs, previousMs)) return followed;
      previousMs = passMs;
    }
  }

  function report(error: SwapDelayed, attempt: number, delayMs: number): void {
    const consumer = { kind: "projector", name: leader.projector.name, lane: 0 } as const;
    observer && notify(observer, { kind: "Retrying", consumer, error, attempt, delayMs });
  }

  async function attemptSwap(attempt: number): Promise<Result<Swapped, Ended | SwapDelayed>> {
    const chased = await chase();
    if (chased.isErr()) return err(chased.error);
    if (attempt === 1) await analyze(connection, shadow);
    // Long transactions are waited out here, where the live projector does not have to wait too.
    const visible = await progressOf(leader.projector.name);
    const start = performance.now();
    let left = await outlastSnapshots(sql, REPORT_EVERY_MS, signal);
    while (left.length > 0 && !signal?.aborted) {
      report(swapDelayed(name, describeHolders(left)), attempt, REPORT_EVERY_MS);
      left = await outlastSnapshots(sql, REPORT_EVERY_MS, signal, left);
    }
    const patienceMs = snapshotPatience(performance.now() - start);
    const again = await chase();
    if (again.isErr()) return err(again.error);
    return await trySwap(rebuild, { connection, follow, visible, patienceMs });
  }

  for (let attempt = 1;; attempt++) {
    const tried = await attemptSwap(attempt).catch((cause) =>
      err(
        connection.lost.aborted
          ? leadershipLost(name, cause)
          : databaseError(`rebuild projector ${quote(name)}`, cause),
      )
    );
    if (tried.isOk()) {
      const { position, count, afterCommit } = tried.value;
      const failed = await runAfterCommit(name, position, afterCommit);
      if (failed !== undefined) return err(afterSwap(failed));
      return ok({ ...total, position, processed: total.processed + count, swapped: true });
    }
    const { error } = tried;
    if (!("message" in error)) return ok({ ...total, swapped: false });
    if (error.kind !== "SwapDelayed") return err(error);
    const delayMs = swapBackoff(attempt, Math.random());
    report(error, attempt, delayMs);
    await sleep(delayMs, signal);
  }
}

// The new tables' first readers need statistics for their plans. Failing that, autovacuum will come.
async function analyze(connection: GuardedConnection, { schema, tables }: Shadow): Promise<void> {
  const names = tables.map((table) => qualified(table, schema));
  await connection.transaction(async (tx) =>
    ok(await tx.unsafe(`set local statement_timeout = 0; analyze ${names}`))
  );
}

/** The later outcome, with the counts of both. */
export function addUp(earlier: RunOutcome, later: RunOutcome): RunOutcome {
  const processed = earlier.processed + later.processed;
  return { ...later, processed, skipped: earlier.skipped + later.skipped };
}

/** Says in an error that the rebuild itself is done. */
export function afterSwap(error: RunError): RunError {
  return { ...error, message: `The rebuilt tables are live. ${error.message}` };
}
