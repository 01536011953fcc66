import { err, ok, type Result } from "neverthrow";

/** One character out of some code point ranges, or out of all but those. */
interface CharacterSet {
  readonly negated: boolean;
  readonly ranges: readonly (readonly [from: number, to: number])[];
}

/** A parsed glob: each part is any run of characters, or exactly one. */
export type Glob = readonly ("*" | CharacterSet)[];

/** Parses `*`, `?`, `[a-z]` and `[!a]`. There is no escape character: `[*]` is a literal star. */
export function parseGlob(pattern: string): Result<Glob, string> {
  const glob: Glob[number][] = [];
  for (const [part, bang, members] of pattern.matchAll(/\[(!|(?!!))(.[^\]]*)\]|./gsu)) {
    if (part === "[") return err('a "[" is never closed; write "[[]" for a literal one');
    if (part === "*") glob.push("*");
    else if (part === "?") glob.push({ negated: true, ranges: [] });
    else {
      const ranges = [...(members ?? part).matchAll(/(.)(?:-(.))?/gsu)]
        .map(([, from, to = from]) => [codePoint(from), codePoint(to)] as const);
      if (ranges.some(([from, to]) => from > to)) return err("a range runs backwards");
      glob.push({ negated: bang === "!", ranges });
    }
  }
  return ok(glob);
}

/** Matches the whole text. Only the last star is ever revisited, so no pattern is exponential. */
export function matchesGlob(glob: Glob, text: string): boolean {
  const points = [...text].map(codePoint);
  let part = 0;
  let star = -1;
  let resume = 0;
  for (let at = 0; at < points.length;) {
    const wanted = glob[part];
    if (wanted === "*") [star, resume] = [part++, at];
    else if (wanted !== undefined && includes(wanted, points[at])) [part, at] = [part + 1, at + 1];
    else if (star >= 0) [part, at] = [star + 1, ++resume];
    else return false;
  }
  return glob.slice(part).every((rest) => rest === "*");
}

/** The same glob as a PostgreSQL regular expression. */
export function globToRegex(glob: Glob): string {
  const escape = (point: number): string => `\\U${point.toString(16).padStart(8, "0")}`;
  const parts = glob.map((part) => {
    if (part === "*") return ".*";
    if (part.ranges.length === 0) return ".";
    const ranges = part.ranges.map(([from, to]) => `${escape(from)}-${escape(to)}`);
    return `[${part.negated ? "^" : ""}${ranges.join("")}]`;
  });
  return `^${parts.join("")}$`;
}

function includes({ negated, ranges }: CharacterSet, point: number): boolean {
  return ranges.some(([from, to]) => from <= point && point <= to) !== negated;
}

function codePoint(character: string): number {
  return character.codePointAt(0) ?? 0;
}
