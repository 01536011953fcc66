import { err, ok, type Result } from "neverthrow";
import { decodeEvent } from "./decode_event.ts";
import type { ApplicationError, ConfigurationError, DecodeError } from "./errors.ts";
import type { Envelope } from "./event.ts";
import { laneOf } from "./lanes.ts";
import type { Progress } from "./progress.ts";
import type { EventContext, Projector } from "./projector.ts";
import { isReplaying } from "./replay.ts";
import { type Cursor, cursorAt, type Page, type PageEvent } from "./source.ts";

/** One event on its way to a projector. */
export interface Delivery extends EventContext {
  /** The event as stored. */
  readonly stored: PageEvent;
  /** The event as the projector takes it, decoded for this attempt alone. */
  readonly event: Envelope;
}

/** The work of one transaction. */
export interface Batch {
  /** The events to apply, in order. With none, the transaction only moves progress. */
  readonly deliveries: readonly Delivery[];
  /** Where progress rests once all have been applied. */
  readonly end: Cursor;
}

/** A failure while a batch was applied. */
export interface BatchFailure {
  /** Which sort of error this is. */
  readonly kind: "Failed";
  /** The delivery that failed, or `undefined` when no single one is to blame. */
  readonly index: number | undefined;
  /** What was thrown, or the content of the returned `Err`. */
  readonly cause: unknown;
}

/**
 * Decodes up to `size` of a lane's events from a page, starting after the cursor. It stops short of an event
 * that cannot be delivered, and fails only once that event is first, so that progress gets to
 * rest just before it.
 */
export function takeBatch(
  projector: Projector,
  progress: Pick<Progress, "lane" | "identity" | "replays"> & { readonly cursor?: Cursor },
  page: Page,
  size: number,
): Result<Batch, DecodeError | ApplicationError | ConfigurationError> {
  const { lane, identity, cursor } = progress;
  // Positions in another store say nothing of this one's events.
  const replays = progress.replays.filter(({ storeId }) => storeId === identity.storeId);
  const first = countThrough(page.events, cursor?.position ?? 0);
  const deliveries: Delivery[] = [];
  const upTo = (index: number): Result<Batch, never> =>
    ok({ deliveries, end: cursorAt(page.events[index - 1], page) });
  for (let index = first; index < page.events.length; index++) {
    if (deliveries.length === size) return upTo(index);
    const stored = page.events[index];
    const decoded = decodeEvent(projector, stored);
    if (decoded.isErr()) return index === first ? err(decoded.error) : upTo(index);
    const event = decoded.value;
    const owner = laneOf(projector, event, identity.lanes);
    if (owner.isErr()) return index === first ? err(owner.error) : upTo(index);
    if (owner.value !== lane) continue;
    deliveries.push({ stored, event, replaying: isReplaying(projector, replays, event) });
  }
  return ok({ deliveries, end: page.end });
}

/** Where progress rests once the first `applied` events of a batch, at least one, took effect. */
export function cursorAfter(batch: Batch, applied: number): Cursor {
  if (applied === batch.deliveries.length) return batch.end;
  return cursorAt(batch.deliveries[applied - 1].stored, batch);
}

/** How many of some events, which are in position order, lie at or below a position. */
export function countThrough(events: readonly { position: number }[], position: number): number {
  let [low, high] = [0, events.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (events[middle].position <= position) low = middle + 1;
    else high = middle;
  }
  return low;
}
