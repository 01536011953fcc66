import type { Halt } from "./halt.ts";
import type { Identity } from "./progress.ts";
import type { Mark } from "./source.ts";

/** What a destination knows of one lane. */
export interface LaneRecord {
  readonly lane: number;
  /** `null` before the projector's first run, and after a reset. */
  readonly progress: Mark & { readonly identity: Identity; readonly generation: string } | null;
  /** Whether somebody holds its lock or its lease. */
  readonly led: boolean;
  /** The backend that holds its lock. */
  readonly pid: number | null;
  /** The last term, unless it was released or a rebuild ended it. */
  readonly term: string | null;
  readonly halt: Halt | null;
}

/** The lanes of projectors and rebuilds, by name and then in order. */
export type LaneRecords = ReadonlyMap<string, readonly LaneRecord[]>;

/** The progress of any of these lanes, which all have one identity but for their filters. */
export function anyProgress(lanes: readonly LaneRecord[] = []): LaneRecord["progress"] {
  return lanes.find(({ progress }) => progress !== null)?.progress ?? null;
}
