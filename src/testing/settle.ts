import { err, type Result } from "neverthrow";
import { asResult } from "../core/outcome.ts";

/** Awaits a user's function, which fails by throwing, rejecting or returning an `Err`. */
export function settle(call: () => unknown): Promise<Result<unknown, unknown>> {
  return new Promise((resolve) => resolve(call())).then(asResult, err);
}
