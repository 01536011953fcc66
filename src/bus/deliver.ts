import { err, ok, type Result } from "neverthrow";
import {
  filterMismatch,
  type SubscriptionNotFound,
  subscriptionRemoved,
} from "../core/bus_errors.ts";
import { MAX_DELAY_MS } from "../core/checks.ts";
import {
  changesNothing,
  isRewound,
  nextMove,
  patienceMs,
  placeOf,
  sameCursor,
  troubleDelay,
} from "../core/delivery.ts";
import type { AccessError, SourceRewound } from "../core/errors.ts";
import type { EventRef } from "../core/event.ts";
import { idleDelay } from "../core/horizon.ts";
import { filterText } from "../core/selection.ts";
import type { Horizon } from "../core/source.ts";
import type { SubscriptionRow } from "../core/subscription.ts";
import { unlessAborted } from "../postgres/alarm.ts";
import { ask } from "../postgres/ask.ts";
import { isEnded } from "../postgres/database_error.ts";
import { pageReader } from "./page_reader.ts";
import { halted, retrying, type Subscriber } from "./subscriber.ts";
import { pageWork, takeTurn, type Turn, type Work } from "./take_turn.ts";

/** What follows a cycle. */
type Pause =
  | { readonly kind: "None" }
  /** Until the next wake-up or poll. */
  | { readonly kind: "Idle" }
  /** The same, but soon: what holds things up sends no wake-up when it ends. */
  | { readonly kind: "HeldUp" }
  | { readonly kind: "BackOff"; readonly ms: number };

type Cycle = Promise<Result<Pause, AccessError | SubscriptionNotFound>>;

/** Takes the lock only to see whether it is free. */
const PROBE: Work = { batch: () => undefined, finishes: () => true };

/** Delivers to one subscriber until it is stopped, its row is removed or the client is ended. */
export async function deliver(subscriber: Subscriber): Promise<void> {
  const { plan, stopped, wake, moved } = subscriber;
  const cycle = cycles(subscriber);
  let troubles = 0;
  let heldUpSince: number | undefined;

  while (!stopped.aborted) {
    const cycled = await cycle();
    if (cycled.isErr()) {
      const { error } = cycled;
      if (isEnded(error) || error.kind === "SubscriptionNotFound") return halted(subscriber, error);
      const delayMs = troubleDelay(++troubles, Math.random());
      retrying(subscriber, error, troubles, delayMs);
      await moved.wait(delayMs, stopped);
      continue;
    }
    troubles = 0;
    const pause = cycled.value;
    heldUpSince = pause.kind === "HeldUp" ? heldUpSince ?? performance.now() : undefined;
    if (pause.kind === "BackOff") {
      await moved.wait(Math.min(pause.ms, plan.pollIntervalMs), stopped);
    } else if (heldUpSince !== undefined) {
      await wake.wait(idleDelay(plan.pollIntervalMs, performance.now() - heldUpSince), stopped);
    } else if (pause.kind === "Idle") await wake.wait(MAX_DELAY_MS, stopped);
  }
}

/** Gives the function that runs one cycle: look, read, and take a turn. */
function cycles(subscriber: Subscriber): () => Cycle {
  const { name, sql, source, table, readRow, plan, stopped } = subscriber;
  const reader = pageReader(subscriber);
  const mismatch = mismatchReporter(subscriber);
  let rewoundAt: string | undefined;
  /** While another instance holds the row: when to check that it is not frozen. */
  let evictAt: number | undefined;

  async function cycle(): Cycle {
    const looked = await unlessAborted(Promise.all([source.horizon(), readRow(name)]), stopped);
    if (looked === undefined) return ok({ kind: "None" });
    if (looked[0].isErr()) return err(looked[0].error);
    if (looked[1].isErr()) return err(looked[1].error);
    const [horizon, row] = [looked[0].value, looked[1].value];
    if (row === undefined) return err(subscriptionRemoved(name));
    mismatch(row);

    const move = nextMove(row, horizon, rewoundAt);
    if (move === "BackOff") return ok({ kind: "BackOff", ms: row.waitMs });
    if (move === "Idle") return ok(rest(horizon));
    // The instance that holds the row is reading the same pages, so do not until it lets go.
    if (evictAt !== undefined) return await turn(PROBE, row, horizon);

    const page = await unlessAborted(reader.pageFor(row, horizon), stopped) ?? ok("Stale" as const);
    if (page.isErr()) {
      return page.error.kind === "SourceRewound" ? halt(page.error, row, horizon) : err(page.error);
    }
    if (page.value === "Stale") return ok({ kind: "HeldUp" });
    if (changesNothing(page.value, row)) return ok(rest(horizon));
    const last = page.value.end.position >= horizon.position;
    return await turn(pageWork(subscriber, page.value), row, horizon, last);
  }

  async function turn(work: Work, row: SubscriptionRow, horizon: Horizon, last = false): Cycle {
    const taken = await takeTurn(subscriber, work, horizon.head.position);
    if (taken.isErr()) return err(taken.error);
    const ended: Turn = taken.value;
    if (ended.kind === "Busy") return await standBy();
    evictAt = undefined;
    if (ended.kind === "Left") {
      mismatch(row, ended.event);
      return ok({ kind: "BackOff", ms: plan.maxBatchMs });
    }
    return ok(ended.kind === "Finished" && last ? rest(horizon) : { kind: "None" });
  }

  async function standBy(): Cycle {
    const intervalMs = plan.silenceTimeoutMs / 4;
    if (performance.now() >= (evictAt ??= performance.now() + intervalMs)) {
      evictAt = performance.now() + intervalMs;
      const evict = table.evict(sql, name, plan.silenceTimeoutMs);
      const evicted = await unlessAborted(ask("end a frozen instance's session", evict), stopped);
      if (evicted?.isErr()) return err(evicted.error);
    }
    return ok({ kind: "HeldUp" });
  }

  async function halt(error: SourceRewound, row: SubscriptionRow, horizon: Horizon): Cycle {
    const setback = { error, attempt: 1, delayMs: null };
    const record: Work = {
      batch: ({ cursor }) =>
        sameCursor(cursor, row.cursor)
          ? Promise.resolve({ cursor, events: 0, skipped: [], setback })
          : undefined,
      finishes: () => true,
    };
    const pause = isRewound(row) ? ok(rest(horizon)) : await turn(record, row, horizon);
    if (rewoundAt !== placeOf(row, horizon)) halted(subscriber, error);
    rewoundAt = placeOf(row, horizon);
    return pause;
  }

  function rest({ position, head }: Horizon): Pause {
    reader.forget();
    evictAt = undefined;
    return { kind: head.position > position ? "HeldUp" : "Idle" };
  }

  return cycle;
}

/** Reports another instance's filter once, and once more for an event that nobody comes for. */
function mismatchReporter(
  { name, filter, plan, report }: Subscriber,
): (row: SubscriptionRow, left?: EventRef) => void {
  const own = filterText(filter);
  let seen = own;
  let waiting: { id: string; reportAt: number } | undefined;
  return (row, left) => {
    if (row.filter !== seen && row.filter !== own) {
      report({ ...filterMismatch(name, row.filter), subscription: name });
    }
    seen = row.filter;
    if (left === undefined) return;
    if (waiting?.id !== left.id) {
      waiting = { id: left.id, reportAt: performance.now() + patienceMs(plan) };
    } else if (performance.now() >= waiting.reportAt) {
      waiting.reportAt = Infinity;
      report({ ...filterMismatch(name, row.filter, left), subscription: name });
    }
  };
}
