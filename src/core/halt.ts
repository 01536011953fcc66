import { err, ok, type Result } from "neverthrow";
import type { RunError } from "./errors.ts";
import type { EventRef } from "./event.ts";
import type { RunOutcome } from "./run.ts";

/** Why a projector stopped in a way that running it again will not cure. */
export interface Halt {
  /** The error's kind, or `"Stopped"` when `onError` chose Stop. */
  readonly kind: string;
  /** The error's message. */
  readonly message: string;
  /** The event that it could not pass, if an event was the cause. */
  readonly event?: EventRef;
}

const TERMINAL: readonly RunError["kind"][] = [
  "Application",
  "Configuration",
  "Decode",
  "DefinitionMismatch",
  "RetryExhausted",
  "SchemaTooNew",
  "SelectionIdentityMismatch",
  "SourceIdentityMismatch",
  "SourceRewound",
];

/** Whether a run's end needs a person, as opposed to another try. */
export function haltOf(result: Result<RunOutcome, RunError>): Halt | undefined {
  if (result.isOk()) {
    const { stoppedAt } = result.value;
    return stoppedAt && { kind: "Stopped", message: stoppedAt.message, event: stoppedAt.event };
  }
  const { error } = result;
  if (!TERMINAL.includes(error.kind)) return undefined;
  const { kind, message } = error;
  return "event" in error ? { kind, message, event: error.event } : { kind, message };
}

/** One result for all of a projector's lanes: the gravest end, and the position that all passed. */
export function joinLanes(
  results: readonly Result<RunOutcome, RunError>[],
): Result<RunOutcome, RunError> {
  const errors = results.flatMap((result) => result.isErr() ? [result.error] : []);
  if (errors.length > 0) {
    return err(errors.find(({ kind }) => TERMINAL.includes(kind)) ?? errors[0]);
  }
  const outcomes = results.flatMap((result) => result.isOk() ? [result.value] : []);
  const ended = (kind: RunOutcome["kind"]): RunOutcome | undefined =>
    outcomes.find((outcome) => outcome.kind === kind);
  return ok({
    ...ended("Stopped") ?? ended("Cancelled") ?? outcomes[0],
    position: Math.min(...outcomes.map(({ position }) => position)),
    processed: outcomes.reduce((sum, { processed }) => sum + processed, 0),
    skipped: outcomes.reduce((sum, { skipped }) => sum + skipped, 0),
  });
}
