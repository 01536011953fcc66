import { AssertionError, deepStrictEqual } from "node:assert";
import type { Result } from "neverthrow";
import type { ErrorOf } from "../core/errors.ts";

/** Throws an `AssertionError` that shows the difference, unless two values are deeply equal. */
export function expectEqual(what: string, actual: unknown, expected: unknown, hint = ""): void {
  try {
    deepStrictEqual(actual, expected);
  } catch (error) {
    if (!(error instanceof AssertionError)) throw error;
    const difference = error.message.replace(/^Expected.*\n/, "");
    const message = `${what} are not as expected:\n${difference}${hint}`;
    // Given these as options, Node would add the difference a second time.
    throw Object.assign(new AssertionError({ message }), { actual, expected });
  }
}

/** Throws an `AssertionError`. */
export function fail(message: string, cause?: unknown): never {
  throw Object.assign(new AssertionError({ message }), cause === undefined ? {} : { cause });
}

/** Gives the value of an `Ok`, and fails the test with the message of an `Err`. */
export function expectOk<Value>(result: Result<Value, ErrorOf<string>>, context = ""): Value {
  if (result.isOk()) return result.value;
  return fail(`${context}${result.error.kind}: ${result.error.message}`, result.error.cause);
}
