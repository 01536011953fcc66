import { err, type Result } from "neverthrow";
import type { BatchFailure } from "../core/batch.ts";
import type { CommitIndeterminate, DatabaseError } from "../core/errors.ts";
import { databaseError, isServerError, isTrouble } from "../postgres/database_error.ts";
import type { GuardedConnection } from "../postgres/guarded_connection.ts";
import type { Queryable } from "../postgres/query.ts";
import { type Lend, lender } from "./lender.ts";

/** How a destination transaction can fail, besides by what its work gives. */
export type LendingError = BatchFailure | DatabaseError | CommitIndeterminate;

/**
 * Runs a destination transaction in which `work` sends our own statements through `sql`, and lends
 * it to user code through `lend`. It never commits after a loan has failed. `doing` completes
 * "Cannot …".
 */
export async function lendingTransaction<Value, Failure>(
  connection: GuardedConnection,
  doing: string,
  work: (sql: Queryable, lend: Lend) => Promise<Result<Value, Failure>>,
): Promise<Result<Value, Failure | LendingError>> {
  let worked = false;
  const result = await connection.transaction<Value, Failure | LendingError>(async (tx) => {
    const { lend, spoilt } = lender(tx, connection.sql.options);
    const result = await work(tx, lend);
    const spoiltBy = spoilt();
    worked = true;
    return result.isOk() && spoiltBy !== undefined ? err(spoiltBy) : result;
  });
  return result.mapErr((failure) => {
    if (failure.kind === "Refused") return failure.error;
    const { cause } = failure;
    if (failure.kind === "Indeterminate") {
      const message = `The connection was lost while committing, in order to ${doing}. All of ` +
        "the transaction committed or none of it, so it is safe to run again.";
      return { kind: "CommitIndeterminate", message, cause };
    }
    // A deferred constraint or trigger refused something that one of the loans wrote.
    if (worked && isServerError(cause) && !isTrouble(cause)) {
      return { kind: "Failed", index: undefined, cause };
    }
    return databaseError(doing, cause);
  });
}

/** For a transaction that applied no event: a failure at its commit can only be the database's. */
export function blameDatabase<Error extends { readonly kind: string; readonly cause?: unknown }>(
  doing: string,
  error: Error,
): Exclude<Error, BatchFailure> | DatabaseError {
  if (error.kind === "Failed") return databaseError(doing, error.cause);
  return error as Exclude<Error, BatchFailure>;
}
