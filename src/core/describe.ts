import type { BaseIssue } from "valibot";
import type { EventRef } from "./event.ts";
import { shield } from "./observer.ts";

const MAX_CAUSE_LENGTH = 500;

/** Escapes control characters and broken surrogates, so that text is safe in a terminal or SQL. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Cs}\p{Bidi_Control}\u2028\u2029]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** A user's name for something, as messages show it. */
export function quote(name: unknown): string {
  if (typeof name === "string") return printable(JSON.stringify(name));
  return printable(shield(() => String(name)) ?? "an object");
}

/** Names an event in a message. */
export function describeEvent({ type, position, stream, version }: EventRef): string {
  return `the ${quote(type)} event at position ${position} (stream ${quote(stream)}, ` +
    `version ${version})`;
}

/** Says where a value broke its schema. Valibot's own messages quote the value, so go unused. */
export function describeIssue(issue: BaseIssue<unknown>, root: string): string {
  const path = (issue.path ?? [])
    .map(({ key }) => typeof key === "number" ? `[${key}]` : `.${String(key)}`)
    .join("");
  const rule = issue.kind !== "schema"
    ? `fails the "${issue.type}" check${issue.expected === null ? "" : ` (${issue.expected})`}`
    : issue.input === undefined
    ? "is missing"
    : issue.expected === "never"
    ? "is not allowed"
    : `must be ${issue.expected}`;
  return printable(`${root}${path} ${rule}`);
}

/** Says what was thrown, without the values that servers, parsers and schemas like to quote. */
export function describeCause(cause: unknown): string {
  // Anything can be thrown, even a value that throws when it is looked at.
  return printable((shield(() => summarize(cause)) ?? "an object").slice(0, MAX_CAUSE_LENGTH));
}

function summarize(cause: unknown): string {
  if (typeof cause === "string") return cause;
  if (typeof cause !== "object" || cause === null) return `a value of type ${typeof cause}`;
  const { name, kind, code, message, issues, params, cause: inner } = cause as Record<
    string,
    unknown
  >;
  if (name === "ValiError" && Array.isArray(issues)) return describeIssue(issues[0], "the value");
  if (name === "SyntaxError") return "a SyntaxError";
  // An ORM's wrapper lists the statement's parameters in its message.
  if (params !== undefined && inner !== undefined) return summarize(inner);
  if (typeof message !== "string") return typeof kind === "string" ? kind : "an object";
  if (name !== "PostgresError") return message || String(name);
  // Data exceptions (class 22) quote the offending value, in the marks of the server's language.
  // So do the parsers of tsquery and jsonpath, which report a syntax error.
  const quotes = String(code).startsWith("22") || code === "42601" && /tsq|tsv|jsonp/.test(message);
  const safe = quotes ? message.replace(/["«»„“].*["«»“”]/s, "…").replace(/: .*/s, "") : message;
  return `${safe} (SQLSTATE ${code})`;
}
