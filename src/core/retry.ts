import { err, ok, type Result } from "neverthrow";
import { integerProblem, type Problem } from "./checks.ts";
import { describeCause, describeEvent, quote } from "./describe.ts";
import type { ApplicationError, RetryExhausted } from "./errors.ts";
import { type Envelope, type EventRef, refOf } from "./event.ts";
import { shield } from "./observer.ts";
import { rebuiltProjector } from "./rebuild_name.ts";

/** How often, and how far apart, something is tried. */
export interface RetryPolicy {
  /** Attempts in all, the first included. Default 5. */
  readonly maxAttempts: number;
  /** The wait after the first attempt, doubled after each further one. Default 100. */
  readonly initialDelayMs: number;
  /** The longest wait. Default 30,000. */
  readonly maxDelayMs: number;
}

/** What to do about an event that failed. */
export type Decision = "Retry" | "Skip" | "Stop" | "Fatal";

/** One failed attempt at an event. */
export interface Failure<Event = Envelope> {
  /** What was thrown, or the content of the returned `Err`. */
  readonly error: unknown;
  /** The event, freshly decoded. */
  readonly event: Event;
  /** Which attempt this was, counting from 1. */
  readonly attempt: number;
}

/** A decision that lets the run end cleanly or go on. */
export type Verdict =
  | { readonly kind: "Retry"; readonly delayMs: number; readonly error: ApplicationError }
  | { readonly kind: "Skip" | "Stop"; readonly error: ApplicationError };

/** Fills in the defaults. */
export function retryPolicy(given?: Partial<RetryPolicy>): RetryPolicy {
  const { maxAttempts = 5, initialDelayMs = 100, maxDelayMs = 30_000 } = given ?? {};
  return { maxAttempts, initialDelayMs, maxDelayMs };
}

/** Checks a `retry` option. */
export function retryProblem(given: Partial<RetryPolicy> | undefined): Problem {
  return integerProblem("retry.maxAttempts", given?.maxAttempts, 1) ??
    integerProblem("retry.initialDelayMs", given?.initialDelayMs, 0) ??
    integerProblem("retry.maxDelayMs", given?.maxDelayMs, 0);
}

/**
 * The wait after failed attempt number `attempt`: doubled each time and capped, then shortened by
 * up to half as `random` goes from 0 to 1, so that those who failed together retry apart.
 */
export function backoff(policy: RetryPolicy, attempt: number, random: number): number {
  const doubled = policy.initialDelayMs * 2 ** Math.min(attempt - 1, 32);
  return Math.round(Math.min(doubled, policy.maxDelayMs) * (1 - random / 2));
}

/**
 * Asks a projector's `onError` about a failure, and holds the answer to the policy. With no
 * `onError`, or one that throws or gives no decision, the failure is Fatal.
 */
export function decideRetry<Event extends Envelope>(
  projector: { readonly name: string; onError?(failure: Failure<Event>): Decision },
  failure: Failure<Event>,
  policy: RetryPolicy,
  random: number,
): Result<Verdict, ApplicationError | RetryExhausted> {
  const { attempt } = failure;
  const error = applicationError(
    rebuiltProjector(projector.name) ?? projector.name,
    failure.event,
    failure.error,
  );
  const decision = projector.onError ? shield(() => projector.onError?.(failure)) : "Fatal";
  if (decision === "Skip" || decision === "Stop") return ok({ kind: decision, error });
  if (decision === "Fatal") return err(error);
  if (decision !== "Retry") {
    const rule = 'Its onError threw, or did not return "Retry", "Skip", "Stop" or "Fatal".';
    return err({ ...error, message: `${error.message} ${rule}` });
  }
  if (attempt < policy.maxAttempts) {
    return ok({ kind: "Retry", delayMs: backoff(policy, attempt, random), error });
  }
  const message = `${error.message} It gave up after ${attempt} attempts.`;
  return err({ ...error, kind: "RetryExhausted", message, attempts: attempt });
}

/** Builds the error for a projector, or a subscription's handler, that failed on an event. */
export function applicationError(
  name: string,
  event: EventRef,
  cause: unknown,
  consumer: "Projector" | "Subscription" = "Projector",
): ApplicationError {
  const reason = describeCause(cause).replace(/\.$/, "");
  return {
    kind: "Application",
    message: `${consumer} ${quote(name)} failed on ${describeEvent(event)}: ${reason}.`,
    event: refOf(event),
    cause,
  };
}
