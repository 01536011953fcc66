import type { Result } from "neverthrow";

/** Gives a Result's value, or throws its message. A service would handle the error instead. */
export function must<Value>(result: Result<Value, { readonly message: string }>): Value {
  if (result.isErr()) throw new Error(result.error.message, { cause: result.error });
  return result.value;
}
