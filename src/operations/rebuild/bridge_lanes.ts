import { err, ok, type Result } from "neverthrow";
import { takeBatch } from "../../core/batch.ts";
import { describeCause } from "../../core/describe.ts";
import type { RunError } from "../../core/errors.ts";
import { filterOf, type Progress } from "../../core/progress.ts";
import type { Projector } from "../../core/projector.ts";
import {
  rebuildRefused,
  spanOf,
  splitsAlike,
  type SwapDelayed,
  swapDelayed,
  withLiveKey,
} from "../../core/rebuild.ts";
import { isReplaying } from "../../core/replay.ts";
import { type Cursor, PAGE_BYTES } from "../../core/source.ts";
import { identifier, query, type Queryable } from "../../postgres/query.ts";
import type { Applied } from "../../projection/applier.ts";
import type { Lend } from "../../projection/lender.ts";
import { openApplier } from "../../projection/open_applier.ts";
import { confine } from "./confine.ts";
import { aimAt, endingAt, type Rebuild } from "./follow_live.ts";

/** What the swap's transaction applied, and where that leaves every lane. */
export interface Bridge extends Applied {
  readonly end?: Cursor;
}

const MAX_EVENTS = 5000;

/**
 * When the split changes, the new lanes have followed the slowest old one. This applies the events
 * from there to the fastest, in the swap's transaction: some are new to the projector, and their
 * effects must happen if and only if the old lanes never run again.
 */
export async function bridgeLanes(
  sql: Queryable,
  lend: Lend,
  rebuild: Rebuild,
  live: readonly Progress[],
): Promise<Result<Bridge, RunError | SwapDelayed>> {
  const { projector, shadow, leaders: [{ destination, connection }] } = rebuild;
  const [first, last] = spanOf(live);
  let bridge: Bridge = { count: 0, afterCommit: [] };
  if (splitsAlike(projector, live) || first.position === last.position) return ok(bridge);

  // The old lanes may yet get past whatever is in the way, but only while they run.
  async function apart(
    why: string,
    cause?: unknown,
  ): Promise<Result<never, RunError | SwapDelayed>> {
    const slowest = live.findIndex(({ cursor }) => cursor === first);
    const running = await query(
      connection.sql,
      `select from ${identifier(destination.schema)}.leadership
       where projector = $1 and lane = $2::int and led`,
      [projector.name, slowest],
    );
    const reason = `its old lanes stand at different positions, and ${why}`;
    const wayOut = "Run them until they are level, or rebuild with the same lanes first";
    return err(
      running.length > 0
        ? swapDelayed(projector.name, reason, cause)
        : rebuildRefused(projector.name, `${reason}. ${wayOut}`, cause),
    );
  }

  const source = endingAt(rebuild.source, last);
  const horizon = await source.horizon();
  if (horizon.isErr()) return err(horizon.error);
  const bounds = { filter: filterOf(projector), maxEvents: MAX_EVENTS, maxBytes: PAGE_BYTES };
  const read = await source.read({ after: first, horizon: horizon.value, ...bounds });
  if (read.isErr()) return err(read.error);
  const page = read.value;
  if (page === "Stale" || page.end.position < last.position) return await apart("too far apart");
  if (page.events.length === 0) return ok({ ...bridge, end: page.end });

  const [{ identity, replays }] = live;
  const keyed = withLiveKey(projector, identity);
  if (keyed === undefined) return await apart("the key that split them is gone");
  const passed = [{ ...identity, positions: live.map(({ cursor }) => cursor.position) }];
  const oneLane = { lane: 0, identity: { ...identity, lanes: 1 }, replays };
  const batch = takeBatch(keyed, oneLane, page, MAX_EVENTS);
  if (batch.isErr() || batch.value.end.position < last.position) {
    return await apart("an event between them cannot be decoded");
  }
  const deliveries = batch.value.deliveries.map((delivery) => ({
    ...delivery,
    replaying: delivery.replaying || isReplaying(keyed, passed, delivery.event),
  }));

  const opened = await openApplier(
    sql,
    quietOnReplay(aimAt(shadow, projector)),
    0,
    rebuild.observer,
  );
  if (opened.isErr()) return err(opened.error);
  const applier = confine(
    projector.name,
    shadow,
    { liveReads: true, otherWrites: false },
    opened.value,
  );
  while (bridge.count < deliveries.length) {
    const applied = await applier(lend, deliveries.slice(bridge.count), () => false);
    if (applied.isErr()) {
      const { error } = applied;
      if (error.kind !== "Failed") return err(error);
      return await apart(
        `an event between them fails (${describeCause(error.cause)})`,
        error.cause,
      );
    }
    const { count, afterCommit } = applied.value;
    bridge = { count: bridge.count + count, afterCommit: [...bridge.afterCommit, ...afterCommit] };
  }
  return ok({ ...bridge, end: page.end });
}

function quietOnReplay(projector: Projector): Projector {
  if (projector.kind !== "apply") return projector;
  return {
    ...projector,
    apply: (event, context) =>
      projector.apply(event, context.replaying ? { ...context, afterCommit() {} } : context),
  };
}
