import { err, type Result } from "neverthrow";
import type { Envelope } from "../core/event.ts";
import { type Consumer, type Observer, shield } from "../core/observer.ts";
import { asResult } from "../core/outcome.ts";

/** What a user's function may return: a value or a Result, now or later. */
export type Outcome<Value> =
  | Value
  | Result<Value, unknown>
  | PromiseLike<Value | Result<Value, unknown>>;

/** Calls a user's function, which fails by throwing, rejecting or returning an `Err`. */
export async function callUser<Value>(call: () => Outcome<Value>): Promise<Result<Value, unknown>> {
  try {
    return asResult<Value>(await call());
  } catch (cause) {
    return err(cause);
  }
}

/**
 * Handles an event inside the observer's `around`. Whether that hook throws, or calls `run` twice
 * or never, the event is handled once and the result is the handler's own.
 */
export function observed<Handled extends Result<unknown, unknown>>(
  observer: Observer | undefined,
  consumer: Consumer,
  event: Envelope,
  handle: () => Promise<Handled>,
): Promise<Handled> {
  if (observer?.around === undefined) return handle();
  let handled: Promise<Handled> | undefined;
  const run = (): Promise<unknown> => {
    const shown = (handled ??= handle()).then((outcome) =>
      outcome.isErr() ? Promise.reject(outcome.error) : outcome.value
    );
    shown.catch(() => {});
    return shown;
  };
  shield(() => observer.around?.(consumer, event, run));
  return handled ??= handle();
}
