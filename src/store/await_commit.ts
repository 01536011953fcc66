import { err, ok, type Result } from "neverthrow";
import { isConnectionLoss, isServerError } from "../postgres/database_error.ts";
import type { Client } from "../postgres/query.ts";

/** How long a write may go unanswered, unless the client has a `query_timeout`. */
const WRITE_DEADLINE_MS = 30_000;

/** Why a statement that commits is not known to have. */
export interface Unconfirmed {
  /** Whether it may have committed all the same. */
  readonly indeterminate: boolean;
  readonly cause: unknown;
}

/** What the driver keeps on a query, beyond its documented API. */
interface Inside {
  /** Set once the query has left the pool's queue. */
  connection?: { destroy(): void };
  /** The driver arms its `query_timeout` only where this is empty. */
  timer: unknown;
  cancel(): Promise<void>;
}

/** How long to wait for the answer to a write on this client. */
export function writeDeadline(sql: Client): number {
  return Number(sql.options.query_timeout) * 1000 || WRITE_DEADLINE_MS;
}

/** What a wait fails with when its deadline passes. */
export function silence(deadlineMs: number): { code: string; message: string } {
  return { code: "DEADLINE", message: `the server did not answer within ${deadlineMs} ms` };
}

/**
 * Runs a query that commits, and never lets it be cancelled: a commit whose wait for a standby is
 * cancelled reports success. Past the deadline its connection is dropped instead.
 */
export function awaitCommit<Rows>(
  pending: PromiseLike<Rows>,
  deadlineMs: number,
): Promise<Result<Rows, Unconfirmed>> {
  const inside = pending as unknown as Inside;
  return new Promise((resolve) => {
    const fail = (cause: unknown): void => {
      const refused = isServerError(cause) && !isConnectionLoss(cause);
      resolve(err({ indeterminate: inside.connection !== undefined && !refused, cause }));
    };
    const timer = inside.timer = setTimeout(() => {
      fail(silence(deadlineMs));
      // Cancelling a query that is still in the queue only takes it out.
      if (inside.connection === undefined) inside.cancel().catch(() => {});
      else inside.connection.destroy();
    }, deadlineMs);
    pending.then(
      (rows) => (clearTimeout(timer), resolve(ok(rows))),
      (cause) => (clearTimeout(timer), fail(cause)),
    );
  });
}
