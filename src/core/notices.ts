import { refOf } from "./event.ts";
import type { Consumer, Notice } from "./observer.ts";
import type { Action, Happened, RunState } from "./run.ts";

/** What an observer hears when a run is about to perform an action. */
export function noticesBefore(state: RunState, action: Action): Notice[] {
  if (action.kind !== "BackOff") return [];
  const { error, attempt, ms } = action;
  return [{ kind: "Retrying", consumer: consumerOf(state), error, attempt, delayMs: ms }];
}

/** What an observer hears when a run has performed an action. */
export function noticesAfter(
  state: RunState,
  action: Action,
  happened: Happened,
  durationMs: number,
): Notice[] {
  if (happened.kind !== "Committed") return [];
  const consumer = consumerOf(state);
  const { cursor: { position }, processed } = happened;
  const last = action.kind === "Apply" ? action.batch.deliveries[processed - 1] : undefined;
  const progressed: Notice = {
    kind: "Progressed",
    consumer,
    position,
    head: state.horizon?.head.position ?? position,
    events: processed,
    recordedAt: last?.stored.recordedAt,
    durationMs,
  };
  if (action.kind !== "Skip") return [progressed];
  return [{ kind: "Skipped", consumer, event: refOf(action.stored) }, progressed];
}

function consumerOf({ progress }: RunState): Consumer {
  return { kind: "projector", name: progress.projector, lane: progress.lane };
}
