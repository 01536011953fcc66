import { err, ok, type Result } from "neverthrow";
import { quote } from "./describe.ts";
import type { AccessError, ErrorOf } from "./errors.ts";
import type { Halt } from "./halt.ts";
import { type Halted, halted } from "./supervision.ts";

/** A projector did not reach a position in time. It may still do so. */
export interface WaitTimedOut extends ErrorOf<"WaitTimedOut"> {
  /** How far it had got, or `null` when it has no progress or that could not be read. */
  readonly position: number | null;
}

/** The caller's signal ended the wait. */
export type WaitCancelled = ErrorOf<"WaitCancelled">;

/** What waiting for a projector can fail with. */
export type WaitError = AccessError | Halted | WaitCancelled | WaitTimedOut;

/** A lane, as far as a waiter cares. */
export interface AwaitedLane {
  /** `null` when the projector has no progress. */
  readonly position: number | null;
  /** Whether its last leader let it go. */
  readonly released: boolean;
  readonly halt: Halt | null;
}

// After these, the stored position says nothing about the log that the waiter appended to.
const POSITION_IS_VOID = ["SourceRewound", "SourceIdentityMismatch"];

/** How a wait for `target` ends, or `undefined` while it goes on. */
export function waitVerdict(
  projector: string,
  lanes: readonly AwaitedLane[],
  target: number,
): Result<void, Halted> | undefined {
  const halts = lanes.flatMap(({ halt }) => halt ?? []);
  const voided = halts.find(({ kind }) => POSITION_IS_VOID.includes(kind));
  if (voided !== undefined) return err(halted([{ projector, ...voided }]));
  if ((reached(lanes) ?? 0) >= target) return ok();
  // A halt ends the lanes beside it too, but those that another process leads go on.
  const stuck = lanes.some(({ position, released, halt }) =>
    (position ?? 0) < target && (released || halt !== null)
  );
  return stuck && halts.length > 0 ? err(halted([{ projector, ...halts[0] }])) : undefined;
}

function reached(lanes: readonly AwaitedLane[]): number | null {
  const positions = lanes.flatMap(({ position }) => position ?? []);
  return positions.length === 0 ? null : Math.min(...positions);
}

/** The least time between two looks, however many waits begin. */
export const MIN_LOOK_MS = 2;
const MAX_LOOK_MS = 250;

/** The time to the next look. It adds at most a quarter to the youngest wait. */
export function lookDelay(youngestMs: number): number {
  return Math.min(Math.max(youngestMs / 4, MIN_LOOK_MS), MAX_LOOK_MS);
}

/** Builds a {@link WaitTimedOut} from the last look, if there was one. */
export function waitTimedOut(
  projector: string,
  target: number,
  timeoutMs: number,
  last: Result<readonly AwaitedLane[], AccessError> | undefined,
): WaitTimedOut {
  const position = reached(last?.unwrapOr([]) ?? []);
  const state = last === undefined
    ? "The destination has not answered."
    : last.isErr()
    ? last.error.message
    : position === null
    ? "It has no progress in this destination: check its name, and that something runs it."
    : `It is at ${position}. Look at its status, and check that the position is from its store.`;
  return {
    kind: "WaitTimedOut",
    message: `Projector ${quote(projector)} did not reach position ${target} within ` +
      `${timeoutMs} ms. ${state}`,
    position,
    ...last?.isErr() && { cause: last.error },
  };
}

/** Builds a {@link WaitCancelled}. */
export function waitCancelled(projector: string, cause: unknown): WaitCancelled {
  const message = `The wait for projector ${quote(projector)} was cancelled by its signal.`;
  return { kind: "WaitCancelled", message, cause };
}
