import type { ApplicationError, DecodeError, SourceRewound } from "./errors.ts";
import type { EventRef } from "./event.ts";
import { backoff, type RetryPolicy, retryPolicy } from "./retry.ts";
import { type Filter, filterText, matcher } from "./selection.ts";
import {
  type Cursor,
  type Horizon,
  needsRead,
  type Page,
  PAGE_BYTES,
  type PageRequest,
} from "./source.ts";
import type { BusPlan, SubscriptionRow } from "./subscription.ts";

const PAGE_EVENTS = 5000;
const TROUBLE_RETRY = retryPolicy({ maxDelayMs: 5000 });

/** A page that was read outside the lock, with what it was read for. */
export interface HeldPage extends Page {
  /** The cursor that it follows. */
  readonly after: Cursor;
  /** The row's filter at the time. */
  readonly filter: string;
  /** The horizon that it was read under. */
  readonly horizon: Horizon;
}

/** A failure to store on the row. */
export interface Setback {
  /** What went wrong. */
  readonly error: ApplicationError | DecodeError | SourceRewound;
  /** Which attempt it was. */
  readonly attempt: number;
  /** How long every instance is to wait, or `null` when waiting will not help. */
  readonly delayMs: number | null;
}

/** What a subscriber does about a row. `rewound` is the {@link placeOf} where it last halted. */
export function nextMove(
  row: SubscriptionRow,
  horizon: Horizon,
  rewound: string | undefined,
): "Read" | "BackOff" | "Idle" {
  if (row.waitMs > 0) return "BackOff";
  if (isRewound(row) && rewound === placeOf(row, horizon)) return "Idle";
  return row.failure !== null || needsRead(row.cursor, horizon) ? "Read" : "Idle";
}

/** Whether the row already says that the source was rewound. */
export function isRewound({ failure }: SubscriptionRow): boolean {
  return failure?.kind === "SourceRewound";
}

/** Changes when a subscription is moved or the log is replaced: all that can undo a rewind. */
export function placeOf({ cursor }: SubscriptionRow, horizon: Horizon): string {
  return JSON.stringify([cursor, horizon.epoch]);
}

/** Whether two cursors are the same in every part. */
export function sameCursor(a: Cursor, b: Cursor): boolean {
  return a.position === b.position && a.eventId === b.eventId && a.count === b.count &&
    a.epoch === b.epoch;
}

/** The page to read: whatever this instance or the row's filter takes. */
export function pageRequest(
  own: Filter,
  stored: string,
  after: Cursor,
  horizon: Horizon,
  { batchSize }: Pick<BusPlan, "batchSize">,
): PageRequest {
  const other: Filter = JSON.parse(stored);
  const sameStreams = filterText({ streams: own.streams }) ===
    filterText({ streams: other.streams });
  const filter = {
    types: own.types && other.types && [...new Set([...own.types, ...other.types])],
    streams: sameStreams ? own.streams : undefined,
  };
  const maxEvents = Math.ceil(PAGE_EVENTS / batchSize) * batchSize;
  return { after, horizon, filter, maxEvents, maxBytes: PAGE_BYTES };
}

/**
 * The index of the first event that a row has yet to pass, or `undefined` when the row has gone
 * where the page cannot serve it: another instance, a move or a new filter came between.
 */
export function resumeAt(page: HeldPage, { cursor, filter }: SubscriptionRow): number | undefined {
  if (filter !== page.filter) return;
  if (sameCursor(cursor, page.after)) return 0;
  const within = cursor.position >= page.after.position && cursor.position < page.end.position;
  if (!within || cursor.epoch !== page.end.epoch) return;
  let [low, high] = [0, page.events.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (page.events[middle].position <= cursor.position) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Whether a page holds nothing for a row, not even a new cursor or the end of a failure. */
export function changesNothing(page: HeldPage, row: SubscriptionRow): boolean {
  return sameCursor(page.end, row.cursor) && row.failure === null;
}

/**
 * Gives what to do with each event of a page. One that only the row's filter takes is left for an
 * instance that has that filter, so that old code cannot pass what newer code subscribed to.
 */
export function eventSorter(
  own: Filter,
  row: SubscriptionRow,
): (event: EventRef) => "Handle" | "Pass" | "Leave" {
  if (filterText(own) === row.filter) {
    return ({ position }) => position > row.position ? "Handle" : "Pass";
  }
  const [mine, theirs] = [matcher(own), matcher(JSON.parse(row.filter))];
  return (event) => {
    if (event.position <= row.position) return "Pass";
    return mine(event) ? "Handle" : theirs(event) ? "Leave" : "Pass";
  };
}

/** Which attempt at an event comes next, counting those of every instance. */
export function attemptAt({ failure }: SubscriptionRow, event: EventRef): number {
  return failure?.event?.id === event.id ? failure.attempts + 1 : 1;
}

/** What a failed attempt at an event leaves on the row. */
export function setback(
  error: ApplicationError | DecodeError,
  attempt: number,
  policy: RetryPolicy,
  random: number,
): Setback {
  return { error, attempt, delayMs: backoff(policy, attempt, random) };
}

/** The wait after database trouble. It is short, so that delivery resumes soon after an outage. */
export function troubleDelay(attempt: number, random: number): number {
  return backoff(TROUBLE_RETRY, attempt, random);
}

/** How long a subscriber waits on others before that is worth a report. */
export function patienceMs({ maxBatchMs }: Pick<BusPlan, "maxBatchMs">): number {
  return Math.min(5 * maxBatchMs, 5000);
}
