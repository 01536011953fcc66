import type { Result } from "neverthrow";
import { quote } from "./describe.ts";
import type { ErrorOf, IdentityError, RunError } from "./errors.ts";
import { type Halt, haltOf } from "./halt.ts";
import { anyProgress, type LaneRecord } from "./lane_record.ts";
import { checkIdentity, type Identity, identityOf } from "./progress.ts";
import type { Projector } from "./projector.ts";
import { backoff } from "./retry.ts";
import type { RunOutcome } from "./run.ts";

/** A projector's halt. */
export interface ProjectorHalt extends Halt {
  /** The projector's name. */
  readonly projector: string;
  /** What was thrown or returned underneath, if that was in this process. It may hold a payload. */
  readonly cause?: unknown;
}

/** Projectors have stopped in a way that needs a person. */
export interface Halted extends ErrorOf<"Halted"> {
  /** Which ones, and why. */
  readonly halts: readonly ProjectorHalt[];
}

/** Builds a {@link Halted}. */
export function halted(halts: readonly ProjectorHalt[]): Halted {
  const lines = halts.map(({ projector, kind, message }) =>
    `Projector ${quote(projector)} has halted (${kind}). ${message}`
  );
  return { kind: "Halted", message: lines.join(" "), halts };
}

/** A run found that the progress of this generation is not its definition's. */
export interface Refusal {
  readonly error: IdentityError;
  readonly generation: string | undefined;
}

/** How a supervisor's definition stands to what is stored. */
export type Standing =
  | { readonly kind: "Fits" }
  /** It is the code that a rebuild or a replay is about to bring in. */
  | { readonly kind: "Early"; readonly error: IdentityError }
  | { readonly kind: "Misfit"; readonly error: IdentityError };

/** Judges a definition without leading, so that new code never disturbs the old code's leader. */
export function standingOf(
  projector: Projector,
  sourceId: string,
  stored: { readonly live?: readonly LaneRecord[]; readonly rebuild?: readonly LaneRecord[] },
  refusal?: Refusal,
): Standing {
  const live = anyProgress(stored.live);
  if (live === null) return { kind: "Fits" };
  // Only a run can tell whether the store is the same, and what a changed filter means.
  const mismatch = (identity: Identity): IdentityError | undefined =>
    checkIdentity(projector.name, identity, identityOf(projector, sourceId, identity.storeId))
      .match(() => undefined, (error) => error);
  const error = mismatch(live.identity) ??
    (refusal?.generation === live.generation ? refusal.error : undefined);
  if (error === undefined) return { kind: "Fits" };

  const { revision, filter } = identityOf(projector, sourceId, "");
  const next = anyProgress(stored.rebuild)?.identity;
  const rebuilding = next?.filter === filter && mismatch(next) === undefined;
  if (revision <= live.identity.revision && !rebuilding) return { kind: "Misfit", error };
  const message = `${error.message} Until then, this supervisor stands by.`;
  return { kind: "Early", error: { ...error, message } };
}

/** What a supervisor does about a lane whose term has ended, or never began. */
export type Sequel =
  | { readonly kind: "StandBy" }
  | {
    readonly kind: "Retry";
    readonly error: RunError;
    readonly attempt: number;
    readonly delayMs: number;
  }
  /** Whether this is a halt is for {@link standingOf} to say. */
  | { readonly kind: "Refused"; readonly error: IdentityError }
  | { readonly kind: "Halt"; readonly halt: Halt; readonly error: ErrorOf<string> };

/** What is known of a term, besides how it ended. */
export interface TermHistory {
  /** How many terms in a row had failed before it. */
  readonly failures: number;
  /** Whether it committed anything. */
  readonly progressed: boolean;
  readonly lastedMs: number;
}

const RECOVERY = { maxAttempts: Infinity, initialDelayMs: 100, maxDelayMs: 3000 };

/** A term that lasted this long was sound, even if it had nothing to do. */
const SOUND_MS = 60_000;

/** The wait after failure number `attempt` in a row. */
export function recoveryDelay(attempt: number, random: number): number {
  return backoff(RECOVERY, attempt, random);
}

/** Decides what follows a term. Whatever is not a halt is tried again, for ever. */
export function afterTerm(
  result: Result<RunOutcome, RunError>,
  { failures, progressed, lastedMs }: TermHistory,
  random: number,
): Sequel {
  const halt = haltOf(result);
  if (result.isOk()) {
    const error = result.value.stoppedAt;
    return halt && error ? { kind: "Halt", halt, error } : { kind: "StandBy" };
  }
  const { error } = result;
  if ("stored" in error) return { kind: "Refused", error };
  if (halt !== undefined) return { kind: "Halt", halt, error };
  if (error.kind === "LeadershipBusy") return { kind: "StandBy" };
  const attempt = progressed || lastedMs >= SOUND_MS ? 1 : failures + 1;
  return { kind: "Retry", error, attempt, delayMs: recoveryDelay(attempt, random) };
}

const AILING_FAILURES = 3;
const AILING_MS = 30_000;

/** Whether a supervisor fails so often that others should not give up lanes to it. */
export function isAiling(failures: number, sinceLastMs: number): boolean {
  return failures >= AILING_FAILURES && sinceLastMs < AILING_MS;
}

const SUCCESSOR_MS = 2000;

/**
 * Decides about a halt that may be this process's alone, as old code's is after a rebuild. Stored
 * while other code can run the projector, it would fail waiters for nothing.
 */
export function fateOfOwnHalt(
  lanes: readonly LaneRecord[],
  generation: string | undefined,
  waitedMs: number,
): "Store" | "Drop" | "Wait" {
  if (anyProgress(lanes)?.generation !== generation) return "Drop";
  if (lanes.some(({ led, term }) => led && term !== null)) return "Drop";
  return waitedMs >= SUCCESSOR_MS ? "Store" : "Wait";
}
