import { decodeEvent } from "../core/decode_event.ts";
import { attemptAt, eventSorter, type HeldPage, type Setback, setback } from "../core/delivery.ts";
import { type EventRef, refOf } from "../core/event.ts";
import { handlerError, handlerOutcome } from "../core/handler.ts";
import { type Cursor, cursorAt } from "../core/source.ts";
import type { SubscriptionRow } from "../core/subscription.ts";
import { callUser, observed } from "../postgres/call_user.ts";
import type { Subscriber } from "./subscriber.ts";

/** What came of calling the handlers of one batch. */
export interface HandledBatch {
  /** How far the position may go. */
  cursor: Cursor;
  /** How many events were handled, and when the last of them was recorded. */
  events: number;
  recordedAt?: number;
  skipped: EventRef[];
  /** The failure that ended the batch. */
  setback?: Setback;
  /** The event that ended the batch because it is for an instance with another filter. */
  left?: EventRef;
}

/** When a batch must end early. */
export interface BatchBounds {
  readonly signal: AbortSignal;
  /** On the clock of `performance.now()`. The first event is tried however late it is. */
  readonly deadline: number;
}

/** Calls the handler for one batch of a page, from index `from`, while the row is locked. */
export async function handleBatch(
  { name, consumer, handler, events, filter, plan, observer }: Subscriber,
  row: SubscriptionRow,
  page: HeldPage,
  from: number,
  { signal, deadline }: BatchBounds,
): Promise<HandledBatch> {
  const batch: HandledBatch = { cursor: row.cursor, events: 0, skipped: [] };
  const sort = eventSorter(filter, row);
  let index = from;
  for (let tried = 0; index < page.events.length; index++) {
    // The clock also stops a process that has just thawed, and has yet to hear that it lost the row.
    if (signal.aborted || tried === plan.batchSize) break;
    if (tried > 0 && performance.now() > deadline) break;
    const stored = page.events[index];
    const sorted = sort(stored);
    if (sorted === "Pass") continue;
    if (sorted === "Leave") {
      batch.left = refOf(stored);
      break;
    }

    tried++;
    const attempt = attemptAt(row, stored);
    const decoded = decodeEvent({ events }, stored);
    if (decoded.isErr()) {
      batch.setback = setback(decoded.error, attempt, plan.retry, Math.random());
      break;
    }
    const context = { subscription: name, attempt, signal };
    const call = (): ReturnType<typeof callUser> => callUser(() => handler(decoded.value, context));
    const outcome = handlerOutcome(await observed(observer, consumer, decoded.value, call));
    if (outcome.kind === "Failed") {
      // A handler that gives up because it was told to has not failed.
      if (signal.aborted) break;
      const error = handlerError(name, stored, outcome.error);
      batch.setback = setback(error, attempt, plan.retry, Math.random());
      break;
    }
    if (outcome.kind === "Skipped") batch.skipped.push(refOf(stored));
    else [batch.events, batch.recordedAt] = [batch.events + 1, stored.recordedAt];
  }
  if (index === page.events.length) batch.cursor = page.end;
  else if (index > from) batch.cursor = cursorAt(page.events[index - 1], page);
  return batch;
}
