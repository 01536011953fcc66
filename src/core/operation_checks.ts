import { integerProblem, nameProblem, type Problem } from "./checks.ts";
import { quote } from "./describe.ts";

/** A projector, or its name. */
export type ProjectorOrName = string | { readonly name: string };

/** The name in a {@link ProjectorOrName}, yet to be checked. */
export function nameOf(projector: ProjectorOrName): string {
  return typeof projector === "string" ? projector : projector?.name;
}

/** Checks a projector's name. */
export function projectorNameProblem(name: unknown): Problem {
  return nameProblem("A projector's name", name);
}

/** Checks a position that must be there. */
export function positionProblem(what: string, position: unknown): Problem {
  if (position === undefined) return `${what} is missing.`;
  return integerProblem(what, position, 0, Number.MAX_SAFE_INTEGER);
}

/** Checks an optional signal. */
export function signalProblem(signal: unknown): Problem {
  if (signal === undefined || signal instanceof AbortSignal) return;
  return "signal must be an AbortSignal, such as controller.signal.";
}

/** Checks that there are projectors to supervise, each under a name of its own. */
export function projectorsProblem(projectors: readonly { readonly name: string }[]): Problem {
  if (!Array.isArray(projectors) || projectors.length === 0) {
    return "superviseProjections takes an array of at least one projector.";
  }
  const names = projectors.map((projector) => projector?.name);
  const twice = names.find((name, index) => names.indexOf(name) !== index);
  if (twice === undefined) return;
  return `Two projectors are named ${quote(twice)}, and would share progress. Rename one.`;
}
