import type { Halt } from "./halt.ts";
import { anyProgress, type LaneRecord, type LaneRecords } from "./lane_record.ts";
import { rebuildName, rebuiltProjector } from "./rebuild_name.ts";
import { type Blocker, sourceRewound, START } from "./source.ts";
import type { Subscription, SubscriptionFailure } from "./subscription.ts";

/** How far a consumer is behind the store. */
export interface Lag {
  /** Committed events after its position, selected or not. An upper estimate past 100,000. */
  readonly events: number;
  /** The age of the first of them by the store's clock, or 0 when there is none. */
  readonly seconds: number;
}

/** One lane, or all the lanes of a projector or a rebuild together. */
export interface RunStatus {
  /** Together, lanes are `Halted` if any is, and `Leading` if all are. */
  readonly state: "Leading" | "NoLeader" | "Halted";
  /** The committed progress. Together, that of the lane furthest behind. */
  readonly position: number;
  /** `null` when the position is not one in this store. */
  readonly lag: Lag | null;
  /** Why it halted, or `null`. */
  readonly halt: Halt | null;
}

/** One lane of a projector. */
export interface LaneStatus extends RunStatus {
  /** Which lane, counting from 0. */
  readonly lane: number;
  /** The backend that holds its lock, or `null`. A lease has one only inside a transaction. */
  readonly pid: number | null;
}

/** A projector, in all its lanes. */
export interface ProjectorStatus extends Omit<RunStatus, "state"> {
  /** Its name. */
  readonly name: string;
  /** `Rebuilding` lasts from the start of a rebuild until it is swapped in or abandoned. */
  readonly state: RunStatus["state"] | "Rebuilding";
  /** It has not halted, and its lag is within the limit. Without a lag, it must have leaders. */
  readonly healthy: boolean;
  /** How many skipped events wait to be redriven or discarded. */
  readonly deadLetters: number;
  /** Each of its lanes, in order. */
  readonly lanes: readonly LaneStatus[];
  /** Its unfinished rebuild, or `null`. All the other fields are about the live model. */
  readonly rebuild: RunStatus | null;
}

/** A subscription of the store's bus. */
export interface SubscriptionStatus {
  /** Its name. */
  readonly name: string;
  /** `Retrying` and `Halted` come with a `failure`. */
  readonly state: "CaughtUp" | "Behind" | "Retrying" | "Halted";
  /** It has no failure, and its lag is within the limit. */
  readonly healthy: boolean;
  /** Delivery goes on from just after this position. */
  readonly position: number;
  /** How far it is behind. */
  readonly lag: Lag;
  /** Why it is stuck, or `null`. */
  readonly failure: SubscriptionFailure | null;
}

/** A store and its consumers, at one moment. */
export interface Status {
  /** Whether every projector and subscription is. */
  readonly healthy: boolean;
  /** The position of the last committed event. */
  readonly head: number;
  /** The position that consumers may read through. It is below `head` while `blocker` holds it. */
  readonly horizon: number;
  /** The open append that holds the horizon, or `null`. */
  readonly blocker: Blocker | null;
  /** The destination's projectors, in name order. */
  readonly projectors: readonly ProjectorStatus[];
  /** The store's subscriptions, in name order. */
  readonly subscriptions: readonly SubscriptionStatus[];
}

/** What the store has at a position and after it. */
export interface Measure {
  readonly lag: Lag;
  /** The id of the event at that very position. */
  readonly eventId: string | null;
}

/** What consumers are judged by. */
export interface Yardstick {
  readonly storeId: string;
  /** Has every position that a consumer of this store is at. */
  readonly measures: ReadonlyMap<number, Measure>;
  readonly maxLagSeconds: number;
}

/** The positions in one store that lanes are at. */
export function lanePositions(records: LaneRecords, storeId: string): number[] {
  return [...records.values()].flat()
    .flatMap(({ progress }) => progress?.identity.storeId === storeId ? progress.position : []);
}

/** Judges each projector that has progress, a rebuild, a leader or a halt. */
export function projectorStatuses(
  records: LaneRecords,
  deadLetters: ReadonlyMap<string, number>,
  yardstick: Yardstick,
): ProjectorStatus[] {
  const names = new Set([...records.keys()].map((name) => rebuiltProjector(name) ?? name));
  return [...names].sort().flatMap((name): ProjectorStatus[] => {
    const lanes = laneStatuses(records.get(name), yardstick);
    const next = records.get(rebuildName(name));
    const rebuild = anyProgress(next) && together(laneStatuses(next, yardstick));
    if (lanes.length === 0 && rebuild === null) return [];
    const live = together(lanes);
    const { state, lag } = live;
    const keepsUp = lag === null ? state === "Leading" : lag.seconds <= yardstick.maxLagSeconds;
    return [{
      name,
      ...live,
      state: state !== "Halted" && rebuild !== null ? "Rebuilding" : state,
      healthy: state !== "Halted" && keepsUp,
      deadLetters: deadLetters.get(name) ?? 0,
      lanes,
      rebuild,
    }];
  });
}

/** Judges a subscription. */
export function subscriptionStatus(
  { name, position, failure }: Subscription,
  { measures, maxLagSeconds }: Yardstick,
): SubscriptionStatus {
  const { lag } = measures.get(position) as Measure;
  const state = failure === null
    ? lag.events === 0 ? "CaughtUp" : "Behind"
    : failure.retryAt === null
    ? "Halted"
    : "Retrying";
  const healthy = failure === null && lag.seconds <= maxLagSeconds;
  return { name, state, healthy, position, lag, failure };
}

function laneStatuses(records: readonly LaneRecord[] = [], yardstick: Yardstick): LaneStatus[] {
  // Leadership outlives the progress of a lane that a reset or a rebuild did away with.
  const started = anyProgress(records) !== null;
  return records
    .filter(({ progress, led, halt }) => started ? progress !== null : led || halt !== null)
    .map(({ lane, pid, progress, led, term, halt: stored }) => {
      const position = progress?.position ?? 0;
      const ours = progress?.identity.storeId === yardstick.storeId;
      const measure = ours ? yardstick.measures.get(position) : undefined;
      // This shows a restored store even while nothing runs that could notice it.
      const rewound = measure !== undefined && measure.eventId !== progress?.eventId;
      const { kind, message } = sourceRewound({ ...START, position });
      const halt = stored ?? (rewound ? { kind, message } : null);
      const state = halt !== null ? "Halted" : led && term !== null ? "Leading" : "NoLeader";
      return { lane, state, position, lag: rewound ? null : measure?.lag ?? null, halt, pid };
    });
}

function together(lanes: readonly LaneStatus[]): RunStatus {
  const [last] = lanes.toSorted((a, b) => a.position - b.position);
  const halt = lanes.find(({ halt }) => halt !== null)?.halt ?? null;
  const led = last !== undefined && lanes.every(({ state }) => state === "Leading");
  const state = halt !== null ? "Halted" : led ? "Leading" : "NoLeader";
  return { state, position: last?.position ?? 0, lag: last?.lag ?? null, halt };
}
