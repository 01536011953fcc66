import { err, ok, type Result } from "neverthrow";
import { lockPoolBusy } from "../core/bus_errors.ts";
import { type HeldPage, patienceMs, resumeAt, sameCursor, type Setback } from "../core/delivery.ts";
import { quote } from "../core/describe.ts";
import type { DatabaseError } from "../core/errors.ts";
import type { EventRef } from "../core/event.ts";
import { notify } from "../core/observer.ts";
import type { SubscriptionRow } from "../core/subscription.ts";
import { onAbort } from "../postgres/alarm.ts";
import { databaseError } from "../postgres/database_error.ts";
import { type GuardedConnection, guardSettings } from "../postgres/guarded_connection.ts";
import { query, type TextRow } from "../postgres/query.ts";
import { type BatchBounds, handleBatch, type HandledBatch } from "./handle_batch.ts";
import { retrying, type Subscriber } from "./subscriber.ts";
import { parseRow } from "./subscription_table.ts";

/** How a turn ended. */
export type Turn =
  /** Another instance holds the row. */
  | { readonly kind: "Busy" }
  /** The next event is for an instance with another filter. */
  | { readonly kind: "Left"; readonly event: EventRef }
  /** The whole page was passed. */
  | { readonly kind: "Finished" }
  /** Anything else, after which the row says what to do. */
  | { readonly kind: "Ended" };

/** What to do with a row once it is locked. */
export interface Work {
  /** Gives the batch to save, or `undefined` when the row is not as it was expected to be. */
  batch(row: SubscriptionRow, bounds: BatchBounds): Promise<HandledBatch> | undefined;
  /** Whether this batch is the last that there is. */
  finishes(batch: HandledBatch): boolean;
}

/** The {@link Work} of handling a page's events. */
export function pageWork(subscriber: Subscriber, page: HeldPage): Work {
  return {
    batch(row, bounds) {
      const from = row.waitMs > 0 ? undefined : resumeAt(page, row);
      return from === undefined ? undefined : handleBatch(subscriber, row, page, from, bounds);
    },
    finishes: ({ cursor }) => sameCursor(cursor, page.end),
  };
}

/**
 * Waits for a lock connection, and does `work` one batch and one commit at a time until it is
 * finished, fails or has had its time. Only the locked row says where to start, never what was
 * read before, which is what makes competing instances, moves and removals safe.
 */
export async function takeTurn(
  subscriber: Subscriber,
  work: Work,
  head: number,
): Promise<Result<Turn, DatabaseError>> {
  const { name, locks, plan, stopped, report } = subscriber;
  const waitMs = patienceMs(plan);
  const complain = (): void =>
    report({ ...lockPoolBusy(name, plan.lockConnections, waitMs), subscription: name });
  const waiting = setTimeout(complain, waitMs);
  const turn = await locks.lend(stopped, (connection) => {
    clearTimeout(waiting);
    return locked(subscriber, connection, work, head);
  });
  clearTimeout(waiting);
  return turn ?? ok({ kind: "Ended" });
}

async function locked(
  subscriber: Subscriber,
  connection: GuardedConnection,
  work: Work,
  head: number,
): Promise<Result<Turn, DatabaseError>> {
  const { name, table, plan, stopped } = subscriber;
  const ending = new AbortController();
  let last: HandledBatch | undefined;
  let saving: Promise<unknown> | undefined;
  let began = 0;
  const detach = [
    onAbort(connection.lost, () => ending.abort()),
    // Before the first handler there is nothing to save, and so no reason to wait for the server.
    onAbort(stopped, () => began === 0 ? connection.close() : ending.abort()),
  ];

  const done = await connection.transaction<Turn, never>(async (tx) => {
    let claimed: TextRow[] = await table.claim(tx, name);
    const bounds = { signal: ending.signal, deadline: performance.now() + plan.maxBatchMs };
    while (claimed.length > 0) {
      const row = parseRow(claimed[0]);
      began = performance.now();
      const batch = await work.batch(row, bounds);
      if (batch === undefined) return ok({ kind: "Ended" });
      const turn = endOfTurn(batch, work, bounds);
      const unmoved = sameCursor(batch.cursor, row.cursor) && batch.setback === undefined;
      if (unmoved && turn !== undefined && turn.kind !== "Finished") return ok(turn);

      last = batch;
      const save = table.save(tx, name, batch.cursor, batch.setback).execute();
      if (turn !== undefined) {
        // Not awaited, so that it shares a round trip with the commit, which fails if it does.
        saving = save.then(() => undefined, (cause) => cause);
        return ok(turn);
      }
      // One round trip saves this batch and claims the next. The lock is let go in between.
      [, , , claimed] = await Promise.all([
        save,
        query(tx, "commit and chain"),
        query(tx, `select ${guardSettings(plan.silenceTimeoutMs, "transaction")}`),
        table.claim(tx, name),
      ]);
      announce(subscriber, batch, head, began);
      last = undefined;
    }
    return ok({ kind: "Busy" });
  });
  detach.forEach((each) => each());

  const cause = await saving ?? (done.isErr() && "cause" in done.error && done.error.cause);
  if (last !== undefined && !cause) announce(subscriber, last, head, began);
  if (last?.setback !== undefined) reportSetback(subscriber, last.setback);
  if (done.isOk() && !cause) return ok(done.value);
  if (began === 0 && stopped.aborted) return ok({ kind: "Ended" });
  const doing = `${began === 0 ? "lock" : "save the position of"} subscription ${quote(name)}`;
  const error = databaseError(doing, cause);
  if (error.code !== "CONNECTION_DESTROYED") return err(error);
  return err({ ...error, message: `Cannot ${doing}: its connection was lost or fell silent.` });
}

function endOfTurn(batch: HandledBatch, work: Work, bounds: BatchBounds): Turn | undefined {
  if (batch.left !== undefined) return { kind: "Left", event: batch.left };
  if (batch.setback !== undefined) return { kind: "Ended" };
  if (work.finishes(batch)) return { kind: "Finished" };
  if (bounds.signal.aborted || performance.now() > bounds.deadline) return { kind: "Ended" };
}

function announce(
  { observer, consumer }: Subscriber,
  { cursor: { position }, events, recordedAt, skipped, setback }: HandledBatch,
  head: number,
  began: number,
): void {
  if (observer === undefined || setback !== undefined && events + skipped.length === 0) return;
  for (const event of skipped) notify(observer, { kind: "Skipped", consumer, event });
  const durationMs = performance.now() - began;
  notify(observer, {
    kind: "Progressed",
    consumer,
    position,
    head,
    events,
    recordedAt,
    durationMs,
  });
}

function reportSetback(subscriber: Subscriber, { error, attempt, delayMs }: Setback): void {
  if (delayMs !== null) retrying(subscriber, error, attempt, delayMs);
}
