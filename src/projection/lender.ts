import { AsyncLocalStorage } from "node:async_hooks";
import { err, ok, type Result } from "neverthrow";
import type postgres from "postgres";
import type { BatchFailure } from "../core/batch.ts";
import type { DatabaseError } from "../core/errors.ts";
import { classifySql, MISUSE, type SqlKind } from "../core/sql_text.ts";
import type { Transaction } from "../core/transaction.ts";
import { sleep } from "../postgres/alarm.ts";
import { callUser, type Outcome } from "../postgres/call_user.ts";
import { codeOf, databaseError, isTrouble } from "../postgres/database_error.ts";
import { copyEnded, type CopyStream, cutOff } from "./copy_stream.ts";
import { type DriverQuery, hasUnrunWrite, interceptQueries, watchQuery } from "./driver_query.ts";

/**
 * Lends the open transaction to `use`, and gives what that returns. The loan fails, as `Failed`
 * with the given `index`, if `use` throws or returns an `Err`, swallows an SQL error outside a
 * savepoint, sends transaction-control SQL, builds a write and never runs it, or loses one to the
 * rollback of a savepoint that it was not part of. A failure that is the database's fault comes
 * back as `Database` instead, however `use` dressed it up.
 */
export type Lend = <Value>(
  use: (tx: Transaction) => Outcome<Value>,
  index?: number,
) => Promise<Result<Value, BatchFailure | DatabaseError>>;

/** Lends out one transaction. */
export interface Lender {
  /** Makes one loan. */
  readonly lend: Lend;
  /** The first loan that failed, or was used after its end. The transaction must not commit then. */
  readonly spoilt: () => BatchFailure | DatabaseError | undefined;
}

interface Loan {
  readonly index: number | undefined;
  readonly queries: DriverQuery[];
  /** Queries and savepoints that have not ended. */
  readonly running: Set<Promise<void>>;
  /** The savepoints that have not ended. */
  readonly savepoints: Savepoint[];
  /** The savepoints whose work is calling, even if it goes through the outer `tx`. */
  callers?: AsyncLocalStorage<Savepoint[]>;
  /** The streams of its COPY statements. */
  readonly copies: CopyStream[];
  /** An error that fails the loan even if the borrower catches it. */
  fault?: { readonly cause: unknown };
  /** An error that is the database's fault. */
  trouble?: unknown;
  over: boolean;
}

interface Savepoint {
  /** Whether a write from outside it was sent while it was open, which its rollback undoes too. */
  shared: boolean;
}

/** Makes the {@link Lender} for a driver transaction on a client with these options. */
export function lender(raw: postgres.TransactionSql, options: postgres.ParsedOptions): Lender {
  let spoilt: BatchFailure | DatabaseError | undefined;
  // A transaction mostly sends a few texts many times over.
  const kinds = new Map<string, SqlKind>();

  const lend: Lend = async (use, index) => {
    const loan: Loan = {
      index,
      queries: [],
      running: new Set(),
      savepoints: [],
      copies: [],
      over: false,
    };
    const result = await callUser(() => use(guard(raw, loan, [])));
    loan.copies.forEach(cutOff);
    // Work that was started and not awaited is still this loan's, and so is what follows from it.
    while (loan.running.size > 0) await Promise.all(loan.running).then(() => sleep(0));
    loan.over = true;
    loan.callers?.disable();
    if (result.isOk() && loan.fault === undefined) {
      if (!hasUnrunWrite(loan.queries)) return ok(result.value);
      loan.fault = { cause: new Error(MISUSE.unrun) };
    }
    const failure = loan.trouble === undefined
      ? failed(loan, result.isErr() ? result.error : loan.fault?.cause)
      : databaseError("write to the destination", loan.trouble);
    spoilt ??= failure;
    return err(failure);
  };

  function guard(scope: postgres.TransactionSql, loan: Loan, within: Savepoint[]): Transaction {
    // A savepoint contains its errors: the driver rolls it back and rejects.
    const failsLoan = scope === raw;
    const around = (): Savepoint[] => loan.callers?.getStore() ?? within;
    const tx = interceptQueries(scope, {
      built: (query) => void (loan.over || loan.queries.push(query)),
      started: (query) =>
        track(loan, (done, fail) =>
          query.streaming
            ? query.watch((stream) => {
              loan.copies.push(stream as CopyStream);
              return copyEnded(stream as CopyStream).then(done, fail);
            }, fail)
            : watchQuery(query, done, fail), failsLoan),
      admit(query) {
        refuseIfOver(loan);
        for (const part of query.parts ?? [query]) {
          const kind = kindOf(part);
          if (kind === "other") continue;
          for (const open of loan.savepoints) {
            open.shared ||= !within.includes(open) && !around().includes(open);
          }
          if (kind !== "control") continue;
          const cause = new Error(MISUSE.control);
          loan.fault ??= { cause };
          throw cause;
        }
      },
    });
    const savepoint = async (...args: unknown[]): Promise<unknown> => {
      refuseIfOver(loan);
      const work = args.at(-1) as (tx: Transaction) => unknown;
      const own: Savepoint = { shared: false };
      loan.savepoints.push(own);
      const inside = [...new Set([...within, ...around(), own])];
      const callers = loan.callers ??= new AsyncLocalStorage();
      const pending = scope
        .savepoint((inner) => callers.run(inside, () => work(guard(inner, loan, inside))))
        .catch((cause) => {
          if (own.shared) loan.fault ??= { cause: new Error(MISUSE.overlap, { cause }) };
          throw cause;
        })
        .finally(() => loan.savepoints.splice(loan.savepoints.indexOf(own), 1));
      // What it rejects with may be the borrower's own error, which is never trouble.
      track(loan, (done) => pending.then(done, done), false);
      return await pending;
    };
    // An ORM opens its nested transactions with `begin`.
    return Object.assign(tx, { savepoint, begin: savepoint, options }) as Transaction;
  }

  function refuseIfOver(loan: Loan): void {
    if (!loan.over) return;
    const cause = new Error(MISUSE.late);
    spoilt ??= failed(loan, cause);
    throw cause;
  }

  function kindOf({ text }: DriverQuery): SqlKind {
    let kind = kinds.get(text);
    if (kind === undefined) kinds.set(text, kind = classifySql(text));
    return kind;
  }

  return { lend, spoilt: () => spoilt };
}

function track(
  loan: Loan,
  watch: (done: () => void, fail: (cause: unknown) => void) => Promise<void>,
  failsLoan: boolean,
): void {
  const done = (): void => void loan.running.delete(watched);
  const watched = watch(done, (cause) => {
    if (isTrouble(cause)) loan.trouble ??= cause;
    if (failsLoan) loan.fault ??= { cause };
    done();
  });
  loan.running.add(watched);
}

function failed({ index }: Loan, cause: unknown): BatchFailure {
  // A temporary table or a cursor that an earlier event left in the shared transaction is not this
  // event's fault. With no owner, it is tried again until it is alone.
  const leftOver = /^42P0[37]$/.test(codeOf(cause));
  return { kind: "Failed", index: leftOver ? undefined : index, cause };
}
