import { err, ok } from "neverthrow";
import { type Batch, type Delivery, takeBatch } from "./batch.ts";
import { describeCause, quote } from "./describe.ts";
import { configuration, type RunError } from "./errors.ts";
import { atHighWater, idleDelay, sourceBlocked } from "./horizon.ts";
import { advance, filterOf } from "./progress.ts";
import { backoff, decideRetry } from "./retry.ts";
import type { Action, Happened, RunOutcome, RunState, Surroundings } from "./run.ts";
import { cursorAt, type Horizon, needsRead, type Page, PAGE_BYTES } from "./source.ts";

/** A run's new state, and what to do next. */
export interface Step {
  /** Pass it to the next step. */
  readonly state: RunState;
  /** Perform it, and pass what happened to the next step. */
  readonly action: Action;
}

const MIN_PAGE_EVENTS = 1000;

/** The whole of the runner's policy: from a run's state and what just happened, what to do next. */
export function step(before: RunState, happened: Happened, world: Surroundings): Step {
  if (happened.kind === "Ready") return next(before, world);
  if (happened.kind === "Trouble") return afterTrouble(before, happened.error, world);
  // A rollback does not end a row of troubles, or a Skip that never commits would be tried forever.
  if (happened.kind === "Failed") return afterFailure(before, happened, world);
  const state = { ...before, troubles: 0 };
  switch (happened.kind) {
    case "Looked":
      return afterLook(state, happened.horizon, world);
    case "Read":
      return afterRead(state, happened.page, world);
    case "Committed":
      return afterCommit(state, happened, world);
    case "FoundBlocker":
      return halt(state, sourceBlocked(state.projector.name, happened.blocker));
  }
}

function next(state: RunState, world: Surroundings): Step {
  const { projector, plan, progress: { cursor }, horizon, highWater, page } = state;
  if (world.aborted) return finish(state, "Cancelled");
  if (page !== undefined) return nextBatch(state, page, world);
  if (horizon === undefined) return { state, action: { kind: "Look" } };
  const bound = atHighWater(horizon, highWater);
  if (!state.verified || needsRead(cursor, bound)) {
    const request = {
      after: cursor,
      horizon: bound,
      filter: filterOf(projector),
      maxEvents: Math.max(plan.maxEventsPerTransaction, MIN_PAGE_EVENTS),
      maxBytes: PAGE_BYTES,
    };
    return { state, action: { kind: "Read", request } };
  }
  if (highWater && cursor.position >= highWater.position) return finish(state, "CaughtUp");
  const blocked = horizon.head.position > cursor.position;
  const blockedSince = blocked ? state.blockedSince ?? world.now : undefined;
  const blockedMs = blockedSince === undefined ? undefined : world.now - blockedSince;
  if (plan.mode === "batch" && (blockedMs ?? 0) >= plan.blockedTimeoutMs) {
    return { state, action: { kind: "FindBlocker" } };
  }
  return {
    state: { ...state, horizon: undefined, blockedSince },
    action: { kind: "Idle", ms: idleDelay(plan.pollIntervalMs, blockedMs) },
  };
}

function nextBatch(state: RunState, page: Page, world: Surroundings): Step {
  const taken = takeBatch(state.projector, state.progress, page, state.size);
  if (taken.isErr()) return halt(state, taken.error);
  const batch = taken.value;
  const { failure } = state;
  const failed = batch.deliveries.findIndex(({ stored }) => stored.position === failure?.position);
  if (failed === -1) return { state, action: { kind: "Apply", batch } };
  if (failed === 0) return decide(state, batch.deliveries[0], batch, world);
  // The events before a failure commit first, so that the decision never costs them their effect.
  const deliveries = batch.deliveries.slice(0, failed);
  const end = cursorAt(deliveries[failed - 1].stored, page);
  return { state, action: { kind: "Apply", batch: { deliveries, end } } };
}

function decide(before: RunState, delivery: Delivery, batch: Batch, world: Surroundings): Step {
  const { stored, event, replaying } = delivery;
  const { projector, plan, retrying } = before;
  const attempt = retrying?.position === stored.position ? retrying.attempts + 1 : 1;
  const failure = { error: before.failure?.cause, event, attempt };
  const verdict = decideRetry(projector, failure, plan.retry, world.random);
  if (verdict.isErr()) return halt(before, verdict.error);
  const { error } = verdict.value;
  const state = {
    ...before,
    failure: undefined,
    retrying: { position: stored.position, attempts: attempt },
  };
  switch (verdict.value.kind) {
    case "Stop":
      return finish(state, "Stopped", { stoppedAt: error });
    case "Skip": {
      const end = cursorAt(stored, batch);
      return { state, action: { kind: "Skip", stored, replaying, error, attempts: attempt, end } };
    }
    case "Retry": {
      const ms = verdict.value.delayMs;
      return { state: { ...state, size: 1 }, action: { kind: "BackOff", ms, error, attempt } };
    }
  }
}

function afterLook(state: RunState, horizon: Horizon, world: Surroundings): Step {
  // A mark from an earlier epoch may rest on an event that was lost, and never be reached.
  const highWater = state.plan.mode === "batch" && state.highWater?.epoch !== horizon.epoch
    ? { ...horizon.head, epoch: horizon.epoch }
    : state.highWater;
  return next({ ...state, horizon, highWater }, world);
}

function afterRead(state: RunState, page: Page | "Stale", world: Surroundings): Step {
  if (page === "Stale") return next({ ...state, horizon: undefined, highWater: undefined }, world);
  const { cursor } = state.progress;
  const moved = page.end.position > cursor.position ||
    cursor.position > 0 && page.end.epoch !== cursor.epoch;
  if (moved) return next({ ...state, verified: true, page }, world);
  // The cursor stands, so a horizon that cast doubt on it is out of date.
  const horizon = state.horizon && needsRead(cursor, state.horizon) ? undefined : state.horizon;
  return next({ ...state, verified: true, horizon }, world);
}

function afterCommit(
  before: RunState,
  { cursor, processed, skipped, afterCommit }: Extract<Happened, { kind: "Committed" }>,
  world: Surroundings,
): Step {
  const progress = advance(before.progress, cursor);
  if (progress.isErr()) return halt(before, progress.error);
  const { page, size, plan } = before;
  const state = {
    ...before,
    progress: progress.value,
    page: page !== undefined && cursor.position < page.end.position ? page : undefined,
    size: processed < size ? size : Math.min(size * 2, plan.maxEventsPerTransaction),
    blockedSince: undefined,
    processed: before.processed + processed,
    skipped: before.skipped + skipped,
  };
  return afterCommit === undefined ? next(state, world) : halt(state, afterCommit);
}

// A transaction is never much larger than the stretch that last went well, so the work lost to
// rollbacks stays in proportion to the work done, however many events fail.
function afterFailure(
  state: RunState,
  { batch: { deliveries }, index, cause }: Extract<Happened, { kind: "Failed" }>,
  world: Surroundings,
): Step {
  if (deliveries.length === 0) {
    const message = `Projector ${quote(state.projector.name)} cannot store its progress: ` +
      `${describeCause(cause)}.`;
    return halt(state, { ...configuration(message), cause });
  }
  const owner = deliveries.length === 1 ? 0 : index;
  if (owner === undefined) return next({ ...state, size: Math.ceil(deliveries.length / 2) }, world);
  const failure = { position: deliveries[owner].stored.position, cause };
  return next({ ...state, failure, size: Math.min(state.size, 2 * (owner + 1)) }, world);
}

// Trouble is no event's fault, so onError never hears of it: Skip would lose a good event.
function afterTrouble(state: RunState, error: RunError, world: Surroundings): Step {
  const { retry } = state.plan;
  const attempt = state.troubles + 1;
  // A leader that cannot hear its source makes way for one that can.
  const silent = "code" in error && error.code === "DEADLINE";
  if (error.kind !== "Database" || !error.transient || silent || attempt >= retry.maxAttempts) {
    return halt(state, error);
  }
  if (world.aborted) return finish(state, "Cancelled");
  // A smaller transaction holds fewer locks, which ends most deadlocks and lock table overflows.
  const size = state.page === undefined ? state.size : 1;
  return {
    state: { ...state, troubles: attempt, size },
    action: { kind: "BackOff", ms: backoff(retry, attempt, world.random), error, attempt },
  };
}

function finish(state: RunState, kind: RunOutcome["kind"], more?: Partial<RunOutcome>): Step {
  const { progress: { cursor: { position } }, processed, skipped } = state;
  const result = ok({ kind, position, processed, skipped, ...more });
  return { state, action: { kind: "Finish", result } };
}

function halt(state: RunState, error: RunError): Step {
  return { state, action: { kind: "Finish", result: err(error) } };
}
