import { ok, type Result } from "neverthrow";

/**
 * Reads what a user's function returned: a Result stands, and anything else is a success. It goes
 * by shape, because an `Err` from another copy of neverthrow must not pass for a success.
 */
export function asResult<Value>(returned: Value | Result<Value, unknown>): Result<Value, unknown> {
  const isResult = typeof (returned as { isErr?: unknown } | null)?.isErr === "function";
  return isResult ? returned as Result<Value, unknown> : ok(returned as Value);
}

/** Whether a function that must answer at once gave a promise, whose rejection is then ignored. */
export function cameLate(returned: unknown): boolean {
  if (returned instanceof Promise) returned.catch(() => {});
  return returned instanceof Promise;
}
