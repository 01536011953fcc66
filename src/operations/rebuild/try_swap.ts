import { err, ok, type Result } from "neverthrow";
import { describeCause, quote } from "../../core/describe.ts";
import type { RunError } from "../../core/errors.ts";
import {
  checkSameLog,
  limitsOf,
  rebuildRefused,
  resetMeanwhile,
  spanOf,
  standingOf,
  type SwapDelayed,
  swapDelayed,
} from "../../core/rebuild.ts";
import type { Progress } from "../../core/progress.ts";
import type { GuardedConnection } from "../../postgres/guarded_connection.ts";
import { blameDatabase, lendingTransaction } from "../../projection/lending_transaction.ts";
import { progressRows } from "../../projection/progress_rows.ts";
import { type Bridge, bridgeLanes } from "./bridge_lanes.ts";
import type { Rebuild } from "./follow_live.ts";
import { lostRowsOf } from "./obstacles.ts";
import { describeHolders, outlastSnapshots } from "./old_snapshots.ts";
import { holdTerm, setLocal } from "./shadow.ts";
import { steadyTables, swapProgress, swapTables } from "./swap.ts";

/** What a swap did. */
export interface Swapped extends Bridge {
  /** Where the lane furthest behind now stands. */
  readonly position: number;
}

/** One try at a swap. */
export interface SwapAttempt<Ended> {
  /** A connection besides the leaders', which are needed to draw level. */
  readonly connection: GuardedConnection;
  /** Runs the rebuild up to this progress, or gives what ended it. */
  readonly follow: (live: readonly Progress[]) => Promise<Result<unknown, Ended>>;
  /** Progress that every snapshot is known to see the shadow at, at least. */
  readonly visible: readonly Progress[];
  /** How long to hold the live projector for snapshots that may not. */
  readonly patienceMs: number;
}

// Longer than deadlock_timeout, after which the server has autovacuum make way.
const LOCK_TIMEOUT = "5s";

// A wait for a lock that timed out or deadlocked, and progress from a first run that has just begun.
const GAVE_WAY = ["55P03", "57014", "40P01", "23505"];

/**
 * Holds the live projector, draws level with it, and swaps tables and progress, all or nothing.
 * Lock order: the live progress, the rebuild's, its leader, the live leaders, the tables.
 */
export async function trySwap<Ended extends { readonly kind: string }>(
  rebuild: Rebuild,
  { connection, follow, visible, patienceMs }: SwapAttempt<Ended>,
): Promise<Result<Swapped, Ended | RunError | SwapDelayed>> {
  const { projector, shadow, signal, leaders: [leader] } = rebuild;
  const { destination } = leader;
  const { name } = projector;
  const doing = `swap in the rebuild of projector ${quote(name)}`;

  const swapped = await lendingTransaction<Swapped, Ended | RunError | SwapDelayed>(
    connection,
    doing,
    async (sql, lend) => {
      await setLocal(sql, "lock_timeout", LOCK_TIMEOUT);
      const live = await progressRows(sql, destination.schema, name, "for update");
      const limits = limitsOf(projector, live);
      const followed = await follow(live);
      if (followed.isErr()) return err(followed.error);
      // Neither model moves now, so each snapshot from here on sees the same events in both.
      if (standingOf(visible, limits) !== "Level") {
        const left = await outlastSnapshots(sql, patienceMs, signal);
        if (left.length > 0) return err(swapDelayed(name, describeHolders(left)));
      }

      const built = await progressRows(
        sql,
        destination.schema,
        leader.projector.name,
        "for update",
      );
      const ours = (await holdTerm(sql, leader)).andThen(() =>
        checkSameLog(live, built[0].identity)
      );
      if (ours.isErr()) return err(ours.error);
      if (standingOf(built, limits) !== "Level") return err(resetMeanwhile(name));
      const bridge = await bridgeLanes(sql, lend, rebuild, live);
      if (bridge.isErr()) return err(bridge.error);
      const { position } = bridge.value.end ?? spanOf(built)[0];
      const lost = await lostRowsOf(sql, destination, projector, live, shadow);
      if (lost !== undefined) return err(rebuildRefused(name, lost));
      await steadyTables(sql, shadow);
      await swapProgress(sql, destination, name, live, bridge.value.end);
      return (await swapTables(sql, name, shadow)).andThen(() => ok({ ...bridge.value, position }));
    },
  );
  return swapped.mapErr((failure) => {
    const error = blameDatabase(doing, failure) as RunError;
    return error.kind === "Database" && GAVE_WAY.includes(error.code)
      ? swapDelayed(name, `its tables are in use (${describeCause(error.cause)})`, error.cause)
      : error;
  });
}
