import { err, ok, type Result } from "neverthrow";
import type { RunError } from "../../core/errors.ts";
import type { Progress } from "../../core/progress.ts";
import type { Projector } from "../../core/projector.ts";
import { limitsOf, resetMeanwhile, standingOf } from "../../core/rebuild.ts";
import type { RunOutcome } from "../../core/run.ts";
import type { Cursor, Source } from "../../core/source.ts";
import type { Applier } from "../../projection/applier.ts";
import { progressRows } from "../../projection/progress_rows.ts";
import type { LaneRun } from "../../projection/run_lane.ts";
import { runLanes } from "../../projection/run_projection.ts";
import type { Leader } from "../../projection/take_leadership.ts";
import { asReplay, confine } from "./confine.ts";
import { qualified, type Shadow } from "./shadow.ts";

/** A rebuild that is under way. */
export interface Rebuild extends LaneRun {
  /** The user's definition. */
  readonly projector: Projector;
  /** The leader of each lane, under the rebuild's name. */
  readonly leaders: readonly Leader[];
  readonly shadow: Shadow;
}

/** A fold names its table itself, so it can be given the shadow, however the user wrote the name. */
export function aimAt({ schema, tables }: Shadow, projector: Projector): Projector {
  return projector.kind === "fold"
    ? { ...projector, table: qualified(tables[0], schema) }
    : projector;
}

/** Runs each lane of a rebuild up to where the live projector stood, and no further. */
export async function followLive(
  rebuild: Rebuild,
  live: readonly Progress[],
): Promise<Result<RunOutcome, RunError>> {
  const { projector, leaders, shadow, source, signal, observer } = rebuild;
  const limits = limitsOf(projector, live);
  const [{ connection, destination, projector: { name } }] = leaders;
  const built = await progressRows(connection.sql, destination.schema, name);
  if (standingOf(built, limits) === "Ahead") return err(resetMeanwhile(projector.name));
  const plan = { ...rebuild.plan, mode: "batch" } as const;
  const wrap = (applier: Applier): Applier =>
    asReplay(confine(projector.name, shadow, { liveReads: true, otherWrites: true }, applier));
  return await runLanes(
    leaders.map((leader) => ({ ...leader, projector: aimAt(shadow, leader.projector) })),
    { source, plan, signal, observer, wrap },
    ({ lane }) => endingAt(source, limits[lane]),
  );
}

/** The source as if its last event were the one that `limit` rests on. */
export function endingAt(source: Source, limit: Cursor): Source {
  const head = { position: limit.position, eventId: limit.eventId };
  const horizon: Source["horizon"] = async () =>
    (await source.horizon()).map(({ epoch }) => ({ ...head, head, epoch }));
  return {
    id: source.id,
    horizon,
    async read(request) {
      const page = await source.read(request);
      if (page.isErr() || page.value !== "Stale") return page;
      // A limit that the log has lost would be stale for ever. As a cursor, it is found out.
      const now = await source.horizon();
      if (now.isErr()) return err(now.error);
      const checked = await source.read({
        ...request,
        after: limit,
        horizon: now.value,
        maxEvents: 1,
      });
      return checked.andThen(() => ok("Stale" as const));
    },
    storeId: () => source.storeId(),
    seek: (position) => source.seek(position),
    firstDifference: (a, b, through) => source.firstDifference(a, b, through),
    blocker: () => source.blocker(),
    watch: (onWake) => source.watch(onWake),
  };
}
