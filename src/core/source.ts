import type { Result } from "neverthrow";
import type { AccessError, SourceRewound } from "./errors.ts";
import type { EventRef, StoredEvent } from "./event.ts";
import type { Filter } from "./selection.ts";

/** A committed event's place. Positions can be reused after a restore; ids cannot. */
export interface Mark {
  /** The event's position, or 0 before the first event. */
  readonly position: number;
  /** The event's id, or `null` before the first event. */
  readonly eventId: string | null;
}

/** Where a consumer rests, with what it takes to notice that the log behind it has changed. */
export interface Cursor extends Mark {
  /** How many events the log holds up to here, selected or not. */
  readonly count: number;
  /** The {@link Horizon.epoch} in which `count` was last known to be right. */
  readonly epoch: string;
}

/** An open transaction that has appended, and so holds the horizon. */
export interface Blocker {
  /** Its backend, or `null` for a prepared transaction. */
  readonly pid: number | null;
  /** How long it has been open, or `null` where the server does not show that to this role. */
  readonly ageMs: number | null;
  /** Its `application_name`, or the name of a prepared transaction. */
  readonly name: string | null;
}

/** The last event that is safe to read through: nothing at or below it can still commit. */
export interface Horizon extends Mark {
  /** The last committed event. It is above the horizon while an earlier append is open. */
  readonly head: Mark;
  /** Changes whenever the log may have lost events: a restart, a fail-over or a restore. */
  readonly epoch: string;
}

/** An event in a page. */
export interface PageEvent extends StoredEvent {
  /** How many events the log holds up to and including this one, selected or not. */
  readonly count: number;
}

/** Selected events in position order. */
export interface Page {
  /** Every selected event after the request's cursor and up to `end`. There may be none. */
  readonly events: readonly PageEvent[];
  /** How far the source looked, in the horizon's epoch. It moves unless it is at the horizon. */
  readonly end: Cursor;
}

/** What to read. */
export interface PageRequest {
  /** Read from just after this. */
  readonly after: Cursor;
  /** Read no further than this. At or below `after`, the read only checks the cursor. */
  readonly horizon: Horizon;
  /** Which events to take. */
  readonly filter: Filter;
  /** The most events in the page. */
  readonly maxEvents: number;
  /** The page ends with the event that brings its payloads to this size. */
  readonly maxBytes: number;
}

/** An ordered log, as consumers see it. Calls never throw, and never wait without a bound. */
export interface Source {
  /** The user's name for this log and its order. Stored with progress. */
  readonly id: string;
  /** Gives the identity of the physical store, which a dump and restore keeps. */
  storeId(): Promise<Result<string, AccessError>>;
  /** Gives a horizon whose `head` includes every append acknowledged before this call. */
  horizon(): Promise<Result<Horizon, AccessError>>;
  /**
   * Gives the next page, or `"Stale"` when the horizon no longer holds and must be taken again.
   * Fails with `SourceRewound` when the log up to the cursor is not the one that was consumed.
   */
  read(request: PageRequest): Promise<Result<Page | "Stale", AccessError | SourceRewound>>;
  /** Gives a cursor on the last event at or below both `position` and the horizon. */
  seek(position: number): Promise<Result<Cursor, AccessError>>;
  /** Gives the first event up to position `through` that only one of two filters takes. */
  firstDifference(
    a: Filter,
    b: Filter,
    through: number,
  ): Promise<Result<EventRef | null, AccessError>>;
  /** Gives the open append that holds the horizon lowest, if any is open. */
  blocker(): Promise<Result<Blocker | null, AccessError>>;
  /**
   * Calls `onWake` when there may be new events, until the returned function is called. Wake-ups
   * can be lost or spurious, so a consumer also polls.
   */
  watch(onWake: () => void): () => Promise<void>;
}

/** The payload bytes that consumers ask for in a page, which is what bounds their memory. */
export const PAGE_BYTES = 2 * 1024 * 1024;

/** The cursor before the first event. */
export const START: Cursor = { position: 0, eventId: null, count: 0, epoch: "" };

/** The cursor that rests on an event of a page. */
export function cursorAt({ position, id, count }: PageEvent, { end }: Pick<Page, "end">): Cursor {
  return { position, eventId: id, count, epoch: end.epoch };
}

/** Whether a read could give events, or show that the log was rewound behind the cursor. */
export function needsRead(cursor: Cursor, horizon: Horizon): boolean {
  if (horizon.position > cursor.position) return true;
  if (cursor.position === 0) return false;
  const { head } = horizon;
  return horizon.epoch !== cursor.epoch || head.position < cursor.position ||
    head.position === cursor.position && head.eventId !== cursor.eventId;
}

/** Builds the error for a cursor that the log no longer bears out. */
export function sourceRewound({ position }: Cursor): SourceRewound {
  return {
    kind: "SourceRewound",
    message: `The source no longer holds the events that were consumed up to position ` +
      `${position}: it was restored, or failed over to a server that was behind. Bring the lost ` +
      "events back, or replay the projector or move the subscription.",
    position,
  };
}
