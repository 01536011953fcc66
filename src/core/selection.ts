import { nameProblem, type Problem } from "./checks.ts";
import { quote } from "./describe.ts";
import { matchesGlob, parseGlob } from "./glob.ts";

/**
 * Which streams to take: those that start with a literal `prefix`, or whose whole name matches a
 * case-sensitive glob `pattern` (`*`, `?`, `[a-z]`, `[!a]`).
 */
export type StreamFilter =
  | { readonly prefix: string; readonly pattern?: undefined }
  | { readonly pattern: string; readonly prefix?: undefined };

/** Which events to take. An absent part takes everything. */
export interface Filter {
  /** The event types. */
  readonly types?: readonly string[];
  /** The streams. */
  readonly streams?: StreamFilter;
}

/** A projector's streams, under an id that stays fixed for as long as its meaning does. */
export interface Selection {
  /** Stored with progress. A run under another id is refused. */
  readonly id: string;
  /** Absent for all streams. */
  readonly streams?: StreamFilter;
}

/** Gives the test for whether a filter takes an event. A malformed glob takes nothing. */
export function matcher(
  { types, streams }: Filter,
): (event: { readonly stream: string; readonly type: string }) => boolean {
  const glob = streams?.pattern === undefined ? undefined : parseGlob(streams.pattern);
  return ({ stream, type }) =>
    (types?.includes(type) ?? true) &&
    stream.startsWith(streams?.prefix ?? "") &&
    (glob === undefined || glob.isOk() && matchesGlob(glob.value, stream));
}

/** A filter as text that is the same however the filter was spelt. */
export function filterText({ types, streams }: Filter): string {
  return JSON.stringify({
    types: types && [...new Set(types)].sort(),
    streams: streams && { prefix: streams.prefix, pattern: streams.pattern },
  });
}

/** Checks a filter. */
export function filterProblem({ types, streams }: Filter): Problem {
  return typesProblem(types) ?? streamsProblem(streams);
}

function typesProblem(types: Filter["types"]): Problem {
  if (types === undefined) return;
  if (!Array.isArray(types) || types.length === 0) {
    return "types must list at least one event type. Leave it out to take every type.";
  }
  return types.map((type) => nameProblem("An event type", type)).find(Boolean);
}

function streamsProblem(streams: Filter["streams"]): Problem {
  if (streams === undefined) return;
  const { prefix, pattern } = streams ?? {};
  if ((prefix === undefined) === (pattern === undefined)) {
    return "streams must be { prefix } or { pattern }. Leave it out to take every stream.";
  }
  if (pattern === undefined) return nameProblem("The stream prefix", prefix);
  return nameProblem("The stream pattern", pattern) ?? parseGlob(pattern).match(
    () => undefined,
    (reason) => `The stream pattern ${quote(pattern)} is not a glob: ${reason}.`,
  );
}
