import { err, ok, type Result } from "neverthrow";
import { describeCause } from "../core/describe.ts";
import { configuration, type ConfigurationError } from "../core/errors.ts";
import type { Handler, Middleware } from "../core/handler.ts";
import { asResult } from "../core/outcome.ts";

/** Wraps a handler in middleware, the first outermost. */
export function withMiddleware(
  handler: Handler,
  middleware: readonly Middleware[],
): Result<Handler, ConfigurationError> {
  const rule = "A middleware must be a function that takes next and returns a handler";
  try {
    for (const wrap of [...middleware].reverse()) {
      handler = wrap(rejecting(handler));
      if (typeof handler !== "function") return err(configuration(`${rule}.`));
    }
    return ok(handler);
  } catch (cause) {
    return err({ ...configuration(`${rule}. One threw: ${describeCause(cause)}.`), cause });
  }
}

function rejecting(handler: Handler): Parameters<Middleware>[0] {
  return async (event, context) => {
    const returned = asResult(await handler(event, context));
    if (returned.isErr()) throw returned.error;
    return returned.value;
  };
}
