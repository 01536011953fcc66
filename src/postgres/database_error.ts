import { describeCause } from "../core/describe.ts";
import type { DatabaseError } from "../core/errors.ts";

// Connection (08), rollback (40), resource (53), operator (57) and system (58) errors; a read-only
// server; session time-outs; a lock time-out; a snapshot that is too old.
const TRANSIENT_SQLSTATE = /^(08|40|53|57|58|25006|25P03|25P04|55P03|72000)/;

// The server or a pooler is at fault, but trying again will not help.
const BROKEN_SQLSTATE = /^(XX|F0|26000|42P05)/;

const LOST_SQLSTATE = /^(08|57P|25P03|25P04)/;
const LOST_CODE = /^(CONNECT|CANCEL_UNANSWERED|E(?!RR_)[A-Z_]+$)/;
const BUSY_CODE = /^(QUERY_TIMEOUT|QUEUE_TIMEOUT|COPY_IN_PROGRESS|DEADLINE)$/;

/** The SQLSTATE, or the driver's or the socket's code. */
export function codeOf(cause: unknown): string {
  return String((cause as { code?: unknown } | null)?.code ?? "UNKNOWN");
}

/** Whether the server itself sent this error, so that the statement certainly failed. */
export function isServerError(cause: unknown): boolean {
  return (cause as { name?: unknown } | null)?.name === "PostgresError";
}

/** Whether the connection is gone, so that a `COMMIT` on it may or may not have happened. */
export function isConnectionLoss(cause: unknown): boolean {
  // A file that `tx.file` cannot read has the same codes as a socket.
  if ((cause as { syscall?: unknown } | null)?.syscall === "open") return false;
  return (isServerError(cause) ? LOST_SQLSTATE : LOST_CODE).test(codeOf(cause));
}

/** Whether a call failed because the user has ended the client, which never comes back. */
export function isEnded(error: { readonly kind?: string; readonly code?: string }): boolean {
  return error.code === "CONNECTION_ENDED";
}

/** Whether a query failed for a reason that has nothing to do with what it said. */
export function isTrouble(cause: unknown): boolean {
  return isTransient(cause) || BROKEN_SQLSTATE.test(codeOf(cause));
}

/** Turns what the driver threw into an error. `doing` completes "Cannot …". */
export function databaseError(doing: string, cause: unknown): DatabaseError {
  const code = codeOf(cause);
  const reason = describeCause(cause).replace(/\.$/, "") || code;
  const hint = code === "26000" || code === "42P05"
    ? " Behind a pooler that does not keep prepared statements, create the client with " +
      "prepare: false."
    : "";
  return {
    kind: "Database",
    message: `Cannot ${doing}: ${reason}.${hint}`,
    code,
    transient: isTransient(cause),
    cause,
  };
}

function isTransient(cause: unknown): boolean {
  const code = codeOf(cause);
  if (isEnded({ code })) return false;
  if (!isServerError(cause)) return isConnectionLoss(cause) || BUSY_CODE.test(code);
  // A table was altered under a prepared statement, which the driver now prepares again.
  const replanned = (cause as { routine?: string }).routine === "RevalidateCachedQuery";
  return replanned || TRANSIENT_SQLSTATE.test(code);
}
