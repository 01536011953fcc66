import type { Result } from "neverthrow";
import type { Batch, BatchFailure } from "./batch.ts";
import { check, choiceProblem, integerProblem } from "./checks.ts";
import type {
  AfterCommitFailed,
  ApplicationError,
  ConfigurationError,
  ErrorOf,
  RunError,
} from "./errors.ts";
import type { Progress } from "./progress.ts";
import type { Projector } from "./projector.ts";
import { type RetryPolicy, retryPolicy, retryProblem } from "./retry.ts";
import type { Blocker, Cursor, Horizon, Mark, Page, PageEvent, PageRequest } from "./source.ts";

/** How a run behaves. */
export interface RunSettings {
  /** `"batch"`, the default, ends at the position that was highest when the run began. */
  readonly mode?: "batch" | "continuous";
  /** Bounds `"Retry"` decisions, and retries of database trouble. */
  readonly retry?: Partial<RetryPolicy>;
  /** The most events that share a transaction. 1 turns sharing off. Default 1,000; folds 4,000. */
  readonly maxEventsPerTransaction?: number;
  /** How often an idle continuous run looks for events when nothing wakes it. Default 1,000. */
  readonly pollIntervalMs?: number;
  /** How long a batch run waits for an open append before `SourceBlocked`. Default 30,000. */
  readonly blockedTimeoutMs?: number;
}

/** How a run ended well. */
export interface RunOutcome {
  /** It reached its high-water mark, `onError` chose Stop, or its signal was aborted. */
  readonly kind: "CaughtUp" | "Stopped" | "Cancelled";
  /** The committed progress. With lanes, that of the lane furthest behind. */
  readonly position: number;
  /** How many events took effect in this run. */
  readonly processed: number;
  /** How many events `onError` skipped in this run. */
  readonly skipped: number;
  /** The failure that `onError` stopped at. */
  readonly stoppedAt?: ApplicationError;
}

/** What the core asks the shell to do next. */
export type Action =
  | { readonly kind: "Look" }
  | { readonly kind: "Read"; readonly request: PageRequest }
  | { readonly kind: "Apply"; readonly batch: Batch }
  | {
    /** Record a dead letter and move progress past it, in one transaction. */
    readonly kind: "Skip";
    readonly stored: PageEvent;
    readonly replaying: boolean;
    readonly error: ApplicationError;
    readonly attempts: number;
    readonly end: Cursor;
  }
  /** Wait for a wake-up, or at most this long. */
  | { readonly kind: "Idle"; readonly ms: number }
  | {
    /** Wait this long, whatever wake-ups arrive. */
    readonly kind: "BackOff";
    readonly ms: number;
    readonly error: ErrorOf<string>;
    readonly attempt: number;
  }
  | { readonly kind: "FindBlocker" }
  | { readonly kind: "Finish"; readonly result: Result<RunOutcome, RunError> };

/** What came of an action. */
export type Happened =
  | { readonly kind: "Looked"; readonly horizon: Horizon }
  | { readonly kind: "Read"; readonly page: Page | "Stale" }
  | {
    readonly kind: "Committed";
    readonly cursor: Cursor;
    readonly processed: number;
    readonly skipped: number;
    readonly afterCommit?: AfterCommitFailed;
  }
  /** The batch rolled back because of an event. */
  | BatchFailure & { readonly batch: Batch }
  /** The action failed for a reason that is no event's. */
  | { readonly kind: "Trouble"; readonly error: RunError }
  | { readonly kind: "FoundBlocker"; readonly blocker: Blocker | null }
  | { readonly kind: "Ready" };

/** What the core needs of the world, since it has no clock or randomness of its own. */
export interface Surroundings {
  /** Milliseconds on any steady clock. */
  readonly now: number;
  /** A number from 0 up to 1, for jitter. */
  readonly random: number;
  /** Whether the run was asked to stop. */
  readonly aborted: boolean;
}

/** {@link RunSettings} with the defaults filled in. */
export type RunPlan = Required<RunSettings> & { readonly retry: RetryPolicy };

/** Everything that a run of one lane remembers between steps. */
export interface RunState {
  /** What it runs. */
  readonly projector: Projector;
  /** How it runs. */
  readonly plan: RunPlan;
  /** What is committed. */
  readonly progress: Progress;
  /** Whether the source has borne out the cursor in this run. */
  readonly verified: boolean;
  /** The horizon that it is working towards. */
  readonly horizon?: Horizon;
  /** Where a batch run ends, and the epoch in which that was the last committed event. */
  readonly highWater?: Mark & { readonly epoch: string };
  /** What has been read and not yet committed. */
  readonly page?: Page;
  /** The most events in the next transaction. Failures shrink it and commits regrow it. */
  readonly size: number;
  /** A failure that is decided once the events before it are committed. */
  readonly failure?: { readonly position: number; readonly cause: unknown };
  /** The event that is being retried, and how often it has failed. */
  readonly retrying?: { readonly position: number; readonly attempts: number };
  /** How many actions in a row have met trouble. */
  readonly troubles: number;
  /** Since when committed events have waited behind an unmoving horizon. */
  readonly blockedSince?: number;
  /** How many events took effect. */
  readonly processed: number;
  /** How many events were skipped. */
  readonly skipped: number;
}

const MAX_EVENTS_PER_TRANSACTION = 100_000;

/** Checks a run's settings and fills in the defaults. */
export function planRun(
  projector: Projector,
  settings: RunSettings,
): Result<RunPlan, ConfigurationError> {
  const {
    mode = "batch",
    maxEventsPerTransaction = projector.kind === "fold" ? 4000 : 1000,
    pollIntervalMs = 1000,
    blockedTimeoutMs = 30_000,
  } = settings;
  return check(
    choiceProblem("mode", mode, ["batch", "continuous"]),
    retryProblem(settings.retry),
    integerProblem(
      "maxEventsPerTransaction",
      maxEventsPerTransaction,
      1,
      MAX_EVENTS_PER_TRANSACTION,
    ),
    integerProblem("pollIntervalMs", pollIntervalMs, 1),
    integerProblem("blockedTimeoutMs", blockedTimeoutMs, 0),
  ).map(() => {
    const retry = retryPolicy(settings.retry);
    return { mode, retry, maxEventsPerTransaction, pollIntervalMs, blockedTimeoutMs };
  });
}

/** The state in which a run begins. Its first step takes `{ kind: "Ready" }`. */
export function startRun(projector: Projector, plan: RunPlan, progress: Progress): RunState {
  const size = plan.maxEventsPerTransaction;
  return {
    projector,
    plan,
    progress,
    verified: false,
    size,
    troubles: 0,
    processed: 0,
    skipped: 0,
  };
}
