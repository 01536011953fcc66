import type { Problem } from "../core/checks.ts";

const HOST = /^(?:\[[^\]]*\]|[^:\s]*)(?::(\d*))?$/;
const FORM = "postgres://user:password@host:5432/database";

/**
 * Checks a connection URL, and quotes none of it. The driver would take the start of a password
 * with a "/" in it for the host, look that up, and name it in its error.
 */
export function urlProblem(url: string): Problem {
  const [, authority, rest] = url.match(/^postgres(?:ql)?:\/\/([^/?]*)(.*)$/is) ?? [];
  if (authority === undefined) return `is not a PostgreSQL URL. Write it as ${FORM}.`;
  if (rest.includes("@")) {
    return 'has an "@" after a "/" or "?". Percent-encode those in a password or parameter: ' +
      '"/" as %2F, "?" as %3F and "@" as %40.';
  }
  const hosts = authority.slice(authority.lastIndexOf("@") + 1).split(",");
  const usable = hosts.map((host) => host.match(HOST)).every((parts) =>
    parts !== null && (!parts[1] || Number(parts[1]) >= 1 && Number(parts[1]) <= 65_535)
  );
  if (!usable) return `has no valid host and port. Write it as ${FORM}.`;
}
