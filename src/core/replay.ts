import type { Envelope } from "./event.ts";
import { laneKeyId, laneOf } from "./lanes.ts";
import type { Projector } from "./projector.ts";

/** How far a projector had got when it was reset or rebuilt. */
export interface Replay {
  /** The store that the positions are in. */
  readonly storeId: string;
  /** What its events were split by. */
  readonly laneKey: string;
  /** The position of each lane. */
  readonly positions: readonly number[];
  /**
   * Set when the source had been rewound, so that new events may have reused those positions:
   * only events recorded by this time, in milliseconds since 1970, can have been passed.
   */
  readonly recordedBy?: number;
}

/** Adds a replay, and drops those that it covers. A reset in mid-replay must not forget any. */
export function addReplay(replays: readonly Replay[], added: Replay): readonly Replay[] {
  const covered = (old: Replay): boolean =>
    old.storeId === added.storeId && added.recordedBy === undefined &&
    Math.max(...old.positions) <= Math.min(...added.positions);
  return [...replays.filter((old) => !covered(old)), added];
}

/** Whether the projector had passed this event before, in the lane that it then belonged to. */
export function isReplaying(
  projector: Projector,
  replays: readonly Replay[],
  event: Envelope,
): boolean {
  return replays.some(({ laneKey, positions, recordedBy = Infinity }) => {
    if (event.recordedAt.getTime() > recordedBy) return false;
    // When the old lane cannot be told, any lane may have passed it: never repeat an effect.
    const lane = laneKey === laneKeyId(projector)
      ? laneOf(projector, event, positions.length).unwrapOr(undefined)
      : undefined;
    return event.position <= (lane === undefined ? Math.max(...positions) : positions[lane]);
  });
}
