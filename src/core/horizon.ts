import { quote } from "./describe.ts";
import type { SourceBlocked } from "./errors.ts";
import type { Blocker, Horizon, Mark } from "./source.ts";

const MIN_BLOCKED_DELAY_MS = 5;
const MAX_BLOCKED_DELAY_MS = 250;

/** Lowers a horizon to a high-water mark, so that a batch run ends even under constant writes. */
export function atHighWater(horizon: Horizon, highWater: Mark | undefined): Horizon {
  if (highWater === undefined || horizon.position <= highWater.position) return horizon;
  return { ...horizon, position: highWater.position, eventId: highWater.eventId };
}

/**
 * How long a consumer with nothing to read waits for a wake-up. A rollback sends none, so while
 * committed events have been waiting behind the horizon for `blockedMs`, it looks again soon.
 */
export function idleDelay(pollIntervalMs: number, blockedMs: number | undefined): number {
  if (blockedMs === undefined) return pollIntervalMs;
  return Math.min(Math.max(blockedMs, MIN_BLOCKED_DELAY_MS), MAX_BLOCKED_DELAY_MS, pollIntervalMs);
}

/** Names an open append in a message. */
export function describeBlocker({ pid, name, ageMs }: Blocker): string {
  return (pid === null ? "a prepared transaction" : `backend ${pid}`) +
    (name ? ` (${quote(name)})` : "") +
    (ageMs === null ? "" : `, open for ${Math.round(ageMs / 1000)} s`);
}

/** Builds the error for a batch run that waited too long for the horizon. */
export function sourceBlocked(name: string, blocker: Blocker | null): SourceBlocked {
  return {
    kind: "SourceBlocked",
    message: `Projector ${quote(name)} cannot catch up, because a transaction that has appended ` +
      `is still open${blocker === null ? "" : `: ${describeBlocker(blocker)}`}. Commit it or ` +
      "roll it back, then run again.",
    blocker,
  };
}
