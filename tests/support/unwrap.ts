import type { Result } from "neverthrow";

/** The value of an `Ok`. Throws, showing the error, for an `Err`. */
export function unwrap<T, E>(result: Result<T, E>): T {
  if (result.isOk()) return result.value;
  throw new Error(`Expected Ok, got Err ${show(result.error)}`);
}

/** The error of an `Err`, which must be of `kind` if that is given. Throws otherwise. */
export function unwrapErr<T, E>(result: Result<T, E>): E;
export function unwrapErr<T, E extends { kind: string }, K extends E["kind"]>(
  result: Result<T, E>,
  kind: K,
): E & { kind: K };
export function unwrapErr(result: Result<unknown, { kind: string }>, kind?: string): unknown {
  if (result.isOk()) throw new Error(`Expected ${kind ?? "Err"}, got Ok ${show(result.value)}`);
  if (kind === undefined || result.error.kind === kind) return result.error;
  throw new Error(`Expected ${kind}, got Err ${show(result.error)}`);
}

function show(value: unknown): string {
  return Deno.inspect(value, { depth: 6, strAbbreviateSize: 2000 });
}
