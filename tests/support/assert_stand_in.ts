// A stand-in for `jsr:@std/assert`, so that the tests also run where JSR cannot be reached.
// `deno task test:jsr` runs the same tests on the real one.
import strict, { AssertionError } from "node:assert/strict";

// deno-lint-ignore no-explicit-any
type Class<T> = abstract new (...args: any[]) => T;

export { AssertionError };

export function fail(message = "Failed assertion"): never {
  throw new AssertionError({ message });
}

export function assert(value: unknown, message = "Expected a truthy value"): asserts value {
  if (!value) fail(message);
}

export function assertEquals<T>(actual: T, expected: T, message?: string): void {
  strict.deepEqual(actual, expected, message);
}

export function assertNotEquals<T>(actual: T, expected: T, message?: string): void {
  strict.notDeepEqual(actual, expected, message);
}

export function assertStrictEquals<T>(actual: unknown, expected: T, message?: string): void {
  strict.equal(actual, expected, message);
}

export function assertMatch(actual: string, expected: RegExp, message?: string): void {
  strict.match(actual, expected, message);
}

export function assertStringIncludes(actual: string, expected: string, message?: string): void {
  assert(actual.includes(expected), message ?? `Expected "${actual}" to contain "${expected}"`);
}

export function assertExists<T>(actual: T, message?: string): asserts actual is NonNullable<T> {
  assert(actual !== undefined && actual !== null, message ?? `Expected a value, got ${actual}`);
}

export function assertInstanceOf<T>(
  actual: unknown,
  expected: Class<T>,
  message?: string,
): asserts actual is T {
  if (actual instanceof expected) return;
  fail(message ?? `Expected an instance of ${expected.name}, got ${Deno.inspect(actual)}`);
}

export function assertObjectMatch(actual: object, expected: object, message?: string): void {
  strict.deepEqual(subset(actual, expected), subset(expected, expected), message);
}

/** The part of `actual` that `expected` speaks of. */
function subset(actual: unknown, expected: unknown): unknown {
  if (Array.isArray(actual) && Array.isArray(expected)) {
    return Array.from(actual).slice(0, expected.length).map((item, i) => subset(item, expected[i]));
  }
  const isRecord = Object.prototype.toString.call(expected) === "[object Object]";
  if (!isRecord || typeof actual !== "object" || actual === null) return actual;
  return Object.fromEntries(
    Object.entries(expected as object)
      .filter(([key]) => key in actual)
      .map(([key, value]) => [key, subset(Reflect.get(actual, key), value)]),
  );
}

export function assertThrows<E extends Error = Error>(
  run: () => unknown,
  type?: Class<E> | string,
  includes?: string,
  message?: string,
): E {
  try {
    run();
  } catch (error) {
    return matching(error, type, includes, message);
  }
  fail(typeof type === "string" ? type : message ?? "Expected the function to throw");
}

export async function assertRejects<E extends Error = Error>(
  run: () => PromiseLike<unknown>,
  type?: Class<E> | string,
  includes?: string,
  message?: string,
): Promise<E> {
  // Outside the `try`: a function that throws at once has not rejected.
  const pending = run();
  try {
    await pending;
  } catch (error) {
    return matching(error, type, includes, message);
  }
  fail(typeof type === "string" ? type : message ?? "Expected the function to reject");
}

function matching<E extends Error>(
  error: unknown,
  type?: Class<E> | string,
  includes?: string,
  message?: string,
): E {
  if (typeof type !== "function") return error as E;
  assertInstanceOf(error, type, message);
  if (includes !== undefined) assertStringIncludes(error.message, includes, message);
  return error;
}
