import { err, type Result } from "neverthrow";
import type postgres from "postgres";
import type { BatchFailure } from "../core/batch.ts";
import type { DatabaseError } from "../core/errors.ts";
import { classifySql, MISUSE, type SqlKind } from "../core/sql_text.ts";
import type { Transaction } from "../core/transaction.ts";
import { sleep } from "../postgres/alarm.ts";
import { callUser } from "../postgres/call_user.ts";
import { databaseError, isTrouble } from "../postgres/database_error.ts";
import { type DriverQuery, interceptQueries, wasUsed } from "./driver_query.ts";

/**
 * Lends the open transaction to `use`, and gives what that returns. The loan fails, as `Failed`
 * with the given `index`, if `use` throws or returns an `Err`, swallows an SQL error outside a
 * savepoint, sends transaction-control SQL, or builds a write and never runs it. A failure that is
 * the database's fault comes back as `Database` instead, however `use` dressed it up.
 */
export type Lend = <Value>(
  use: (
    tx: Transaction,
  ) => Value | Result<Value, unknown> | PromiseLike<Value | Result<Value, unknown>>,
  index?: number,
) => Promise<Result<Value, BatchFailure | DatabaseError>>;

/** Lends out one transaction. */
export interface Lender {
  /** Makes one loan. */
  readonly lend: Lend;
  /** The first loan that was used after its end. The transaction must not commit then. */
  readonly overdue: () => BatchFailure | undefined;
}

interface Loan {
  readonly queries: DriverQuery[];
  readonly running: Set<Promise<unknown>>;
  /** An error that fails the loan even if the borrower catches it. */
  fault?: { readonly cause: unknown };
  trouble?: unknown;
  over: boolean;
  readonly onOverdue: () => void;
}

/** Makes the {@link Lender} for a driver transaction on a client with these options. */
export function lender(raw: postgres.TransactionSql, options: postgres.ParsedOptions): Lender {
  let overdue: BatchFailure | undefined;
  // Most transactions send a few texts many times over.
  const kinds = new Map<string, SqlKind>();
  const kindOf = (query: DriverQuery): SqlKind => {
    const { text } = query;
    return kinds.get(text) ?? kinds.set(text, classifySql(text)).get(text) as SqlKind;
  };

  const lend: Lend = async (use, index) => {
    const failed = (cause: unknown): BatchFailure => ({ kind: "Failed", index, cause });
    const loan: Loan = {
      queries: [],
      running: new Set(),
      over: false,
      onOverdue: () => overdue ??= failed(new Error(MISUSE.late)),
    };
    const result = await callUser(() => use(guard(raw, loan, true)));
    // Work that was started and not awaited is still this loan's, and so is what follows from it.
    while (loan.running.size > 0) await Promise.allSettled(loan.running).then(() => sleep(0));
    loan.over = true;
    const forgot = (query: DriverQuery): boolean =>
      !query.executed && !wasUsed(query, loan.queries) &&
      classifySql(query.strings.join(" $1 ")) !== "other";
    if (result.isOk() && loan.fault === undefined) {
      return loan.queries.some(forgot) ? err(failed(new Error(MISUSE.unrun))) : result as never;
    }
    if (loan.trouble !== undefined) return err(databaseError("apply events", loan.trouble));
    return err(failed(result.isErr() ? result.error : loan.fault?.cause));
  };

  function guard(scope: postgres.TransactionSql, loan: Loan, outermost: boolean): Transaction {
    const failed = (cause: unknown): void => {
      if (isTrouble(cause)) loan.trouble ??= cause;
      if (outermost) loan.fault ??= { cause };
    };
    const track = (pending: Promise<unknown>): void => void loan.running.add(pending);
    const tx = interceptQueries(scope, {
      built: (query) => void loan.queries.push(query),
      admit(query) {
        if (loan.over) throw (loan.onOverdue(), new Error(MISUSE.late));
        if ((query.parts ?? [query]).some((part) => kindOf(part) === "control")) {
          throw (loan.fault ??= { cause: new Error(MISUSE.control) }).cause;
        }
      },
      started(query) {
        const end = (): void => void loan.running.delete(watched);
        const watched: Promise<void> = query.watch(end, (cause) => (failed(cause), end()));
        track(watched);
      },
    });
    const savepoint = (...args: unknown[]): Promise<unknown> => {
      if (loan.over) return (loan.onOverdue(), Promise.reject(new Error(MISUSE.late)));
      const work = args.at(-1) as (tx: Transaction) => unknown;
      const done = scope.savepoint((inner) => work(guard(inner, loan, false)));
      const end = (): void => void loan.running.delete(done);
      track(done);
      done.then(end, (cause) => (isTrouble(cause) && (loan.trouble ??= cause), end()));
      return done;
    };
    // An ORM opens its nested transactions with `begin`.
    return Object.assign(tx, { savepoint, begin: savepoint, options }) as Transaction;
  }

  return { lend, overdue: () => overdue };
}
