import { err, ok, type Result } from "neverthrow";
import { quote } from "./describe.ts";
import { configuration, type ConfigurationError } from "./errors.ts";
import type { EventSchemas } from "./event.ts";

/** The longest stream, type, projector or subscription name, in characters. */
const MAX_NAME_LENGTH = 255;

/** The longest delay that timers keep; a longer one would fire at once. */
export const MAX_DELAY_MS = 2 ** 31 - 1;

/** What is wrong with something the user gave, or `undefined` when nothing is. */
export type Problem = string | undefined;

/** Turns the first problem, if there is one, into a `Configuration` error. */
export function check(...problems: Problem[]): Result<void, ConfigurationError> {
  const problem = problems.find((each) => each !== undefined);
  return problem === undefined ? ok() : err(configuration(problem));
}

/** Checks a name that is stored as text, which cannot hold U+0000 or half a surrogate pair. */
export function nameProblem(what: string, name: unknown): Problem {
  if (typeof name !== "string" || name === "") return `${what} must be a non-empty string.`;
  if (
    name.length > MAX_NAME_LENGTH &&
    (name.length > 2 * MAX_NAME_LENGTH || [...name].length > MAX_NAME_LENGTH)
  ) {
    return `${what} must be at most ${MAX_NAME_LENGTH} characters long.`;
  }
  // deno-lint-ignore no-control-regex
  if (/[\u0000\p{Cs}]/u.test(name)) {
    return `${what} ${quote(name)} holds U+0000 or half a surrogate pair, which cannot be stored.`;
  }
}

/** Checks an optional whole number. */
export function integerProblem(
  what: string,
  value: unknown,
  min: number,
  max: number = MAX_DELAY_MS,
): Problem {
  if (value === undefined) return;
  if (typeof value === "number" && Number.isInteger(value) && value >= min && value <= max) return;
  return `${what} must be a whole number from ${min} to ${max}, not ${quote(value)}.`;
}

/** Checks an optional choice among words. */
export function choiceProblem(what: string, value: unknown, choices: readonly string[]): Problem {
  if (value === undefined || choices.includes(value as string)) return;
  return `${what} must be ${choices.map(quote).join(" or ")}, not ${quote(value)}.`;
}

/** Checks that an object has only known keys. A misspelt option must not pass for an absent one. */
export function keysProblem(what: string, value: unknown, known: readonly string[]): Problem {
  if (typeof value !== "object" || value === null) return;
  const unknown = Object.keys(value).find((key) => !known.includes(key));
  if (unknown !== undefined) return `${what} has no ${quote(unknown)}, only ${known.join(", ")}.`;
}

/** Checks a callback that must be there. */
export function functionProblem(what: string, value: unknown): Problem {
  return typeof value === "function" ? undefined : `${what} must be a function.`;
}

/** Checks a valibot schema. An async one would make every value look valid. */
export function schemaProblem(what: string, schema: unknown): Problem {
  const { kind, async } = (schema ?? {}) as { kind?: unknown; async?: unknown };
  if (kind !== "schema" || async !== false) return `${what} must be a synchronous valibot schema.`;
}

/** Checks an `events` option. */
export function eventsProblem(events: EventSchemas): Problem {
  const entries = Object.entries(events ?? {});
  if (entries.length === 0) return "events must name at least one event type.";
  for (const [type, entry] of entries) {
    const what = `events[${quote(type)}]`;
    const problem = nameProblem("An event type", type) ??
      (typeof entry === "object" && entry !== null && "upcast" in entry
        ? functionProblem(`${what}.upcast`, entry.upcast) ??
          schemaProblem(`${what}.schema`, entry.schema)
        : schemaProblem(what, entry));
    if (problem !== undefined) return problem;
  }
}
