import { err, ok, type Result } from "neverthrow";
import type postgres from "postgres";
import type { DatabaseError } from "../core/errors.ts";
import { databaseError } from "./database_error.ts";
import type { Client } from "./query.ts";

/** How long one of our own short statements may take, the wait for a connection included. */
export const DEADLINE_MS = 15_000;

const PROBE_MS = 2000;

/** The part of a postgres.js query that can be awaited and cancelled. */
type Cancellable<Rows> = PromiseLike<Rows> & Pick<postgres.PendingQuery<[]>, "cancel">;

/**
 * Runs a query under a deadline, and never rejects. Past the deadline the query is cancelled; the
 * driver then drops a connection that stays silent, so the next try gets a new one. Not for a
 * write whose outcome must be known: a cancelled commit may still have happened.
 */
export function ask<Rows>(
  doing: string,
  pending: Cancellable<Rows>,
  deadlineMs: number = DEADLINE_MS,
): Promise<Result<Rows, DatabaseError>> {
  return new Promise((resolve) => {
    const fail = (cause: unknown): void => resolve(err(databaseError(doing, cause)));
    const timer = setTimeout(() => {
      pending.cancel().catch(() => {});
      fail({ code: "DEADLINE", message: `the server did not answer within ${deadlineMs} ms` });
    }, deadlineMs);
    pending.then(
      (rows) => (clearTimeout(timer), resolve(ok(rows))),
      (cause) => (clearTimeout(timer), fail(cause)),
    );
  });
}

/**
 * Tries each idle connection of a pool, so that the driver drops the silent ones together. Where
 * one has fallen silent the rest usually have, and would each cost a deadline of their own.
 */
export function dropSilent(sql: Client): void {
  for (let idle = sql.stats.idle; idle > 0; idle--) {
    void ask("try a connection", sql.unsafe("select"), PROBE_MS);
  }
}
