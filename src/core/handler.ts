import type { Result } from "neverthrow";
import type { ApplicationError } from "./errors.ts";
import type { Envelope, EventRef } from "./event.ts";
import { applicationError } from "./retry.ts";

/** What a handler is told beside the event. */
export interface HandlerContext {
  /** The subscription's name. */
  readonly subscription: string;
  /** Counts from 1, across instances and restarts. An attempt cut short by a crash is not counted. */
  readonly attempt: number;
  /** Aborts when the subscriber stops, or loses its lock so that another instance may take over. */
  readonly signal: AbortSignal;
}

/**
 * Handles one event, at least once. It fails by throwing, rejecting or returning an `Err`, and is
 * then called again with the same event. Returning {@link skipEvent} moves on.
 */
export type Handler<Event = Envelope> = (event: Event, context: HandlerContext) => unknown;

/**
 * Wraps a handler. `next` rejects however the handler fails, a returned `Err` included, so a
 * wrapper that awaits it cannot hide a failure by accident.
 */
export type Middleware = (
  next: (event: Envelope, context: HandlerContext) => Promise<unknown>,
) => Handler;

/** What {@link skipEvent} gives. */
export interface SkipEvent {
  /** Tells it from anything else that a handler returns. */
  readonly kind: "tidemark.SkipEvent";
}

/** What came of one call of a handler. */
export type HandlerOutcome =
  | { readonly kind: "Handled" | "Skipped" }
  | { readonly kind: "Failed"; readonly error: unknown };

/** Return this from a handler to pass an event without handling it. Observers are told. */
export function skipEvent(): SkipEvent {
  return { kind: "tidemark.SkipEvent" };
}

/** Reads what a handler returned, as `asResult` gives it, or what it threw, as an `Err`. */
export function handlerOutcome(returned: Result<unknown, unknown>): HandlerOutcome {
  if (returned.isErr()) return { kind: "Failed", error: returned.error };
  const skipped = (returned.value as Partial<SkipEvent> | null)?.kind === "tidemark.SkipEvent";
  return { kind: skipped ? "Skipped" : "Handled" };
}

/** Builds the error for a handler that failed on an event. */
export function handlerError(name: string, event: EventRef, cause: unknown): ApplicationError {
  return applicationError(name, event, cause, "Subscription");
}
