import { err, ok, type Result } from "neverthrow";
import type postgres from "postgres";
import { type SerializationFailure, serializationFailure } from "../core/append.ts";
import { describeCause } from "../core/describe.ts";
import type { AccessError, CommitIndeterminate, ErrorOf } from "../core/errors.ts";
import { asResult } from "../core/outcome.ts";
import type { Transaction } from "../core/transaction.ts";
import {
  codeOf,
  databaseError,
  isConnectionLoss,
  isServerError,
} from "../postgres/database_error.ts";
import type { SchemaGuard } from "../postgres/migrate.ts";
import type { Client } from "../postgres/query.ts";
import { awaitCommit, silence, writeDeadline } from "./await_commit.ts";
import type { CallerTransaction } from "./caller_transaction.ts";

/** The function given to `store.transaction` threw, and the transaction rolled back. */
export type TransactionAborted = ErrorOf<"TransactionAborted">;

/** What `store.transaction` can fail with, besides the `Err` that its function returns. */
export type TransactionError =
  | AccessError
  | CommitIndeterminate
  | SerializationFailure
  | TransactionAborted;

/** A store's own transactions. */
export interface Transactor {
  /** Runs `work` in a read committed transaction, which commits unless it throws or gives an `Err`. */
  readonly transaction: <Value, Failure>(
    work: (tx: Transaction) => PromiseLike<Result<Value, Failure>>,
  ) => Promise<Result<Value, Failure | TransactionError>>;
  /** What is known of the appends in `tx`, if it is one of these. */
  readonly appendsIn: (tx: CallerTransaction) => Appends | undefined;
}

/** The appends in one of a store's own transactions. */
export interface Appends {
  /** How many have not ended. The transaction does not commit under them. */
  running: number;
  /** Whether to wake consumers after the commit. */
  wake: boolean;
}

/** Makes a {@link Transactor}. */
export function transactor(sql: Client, guard: SchemaGuard, wake: () => void): Transactor {
  const appends = new WeakMap<object, Appends>();

  async function commit(tx: postgres.TransactionSql): Promise<Result<void, TransactionError>> {
    if (appends.get(tx)?.running) {
      return err(failure(new Error("it ended before one of its appends did. Await each append")));
    }
    // Our own statement, so that it has a deadline and is never cancelled. The driver then commits
    // the empty transaction that it chains.
    const answer = await awaitCommit(tx.unsafe("commit and chain"), writeDeadline(sql));
    if (answer.isErr()) {
      const { cause, indeterminate } = answer.error;
      const message = `The server did not confirm the commit (${codeOf(cause)}), so all of the ` +
        "transaction is stored or none of it. Look for its effects before you run it again.";
      return err(indeterminate ? { kind: "CommitIndeterminate", message, cause } : failure(cause));
    }
    if (answer.value.command !== "COMMIT") {
      return err(failure(new Error("an SQL error in it was caught outside a savepoint")));
    }
    if (appends.get(tx)?.wake) wake();
    return ok();
  }

  const transaction: Transactor["transaction"] = async (work) => {
    const ready = await guard();
    if (ready.isErr()) return err(ready.error);
    const deadlineMs = writeDeadline(sql);
    return await new Promise((resolve) => {
      let late = false;
      let decided: Parameters<typeof resolve>[0] | undefined;
      let working: Promise<unknown> | undefined;
      const giveUp = (): void => {
        late = true;
        begun.cancel();
        resolve(decided ?? err(databaseError("begin a transaction", silence(deadlineMs))));
      };
      let timer = setTimeout(giveUp, deadlineMs);

      async function run(tx: postgres.TransactionSql): Promise<void> {
        clearTimeout(timer);
        if (late) return;
        appends.set(tx, { running: 0, wake: false });
        try {
          const result = await outcomeOf(await work(lend(tx, sql.options)));
          const done = result.isErr() ? result : (await commit(tx)).andThen(() => result);
          decided = done as typeof decided;
          if (done.isOk()) return resolve(done as never);
        } catch (cause) {
          decided = err(failure(cause));
        }
        timer = setTimeout(giveUp, deadlineMs);
        throw decided;
      }

      const begun = sql.begin("isolation level read committed", (tx) => working = run(tx));
      begun.catch(async (cause) => {
        // The driver gives up as soon as the connection is lost, while `work` may still be running.
        await working?.catch(() => {});
        clearTimeout(timer);
        resolve(decided ?? err(databaseError("begin a transaction", cause)));
      });
    });
  };

  return { transaction, appendsIn: (tx) => appends.get(tx) };
}

// Queries are lazy, so those in an array, which `sql.begin` takes too, would otherwise never run.
async function outcomeOf(returned: unknown): Promise<Result<unknown, unknown>> {
  if (!Array.isArray(returned)) return asResult(returned);
  const pending = returned.some((item) => typeof item?.then === "function");
  const items: unknown[] = pending ? await Promise.all(returned) : returned;
  return asResult(items.find((item) => asResult(item).isErr()) ?? items);
}

function lend(tx: postgres.TransactionSql, options: postgres.ParsedOptions): Transaction {
  const { savepoint } = tx;
  return Object.assign(tx, {
    options,
    savepoint: (...args: unknown[]) => {
      const work = args.at(-1) as (tx: Transaction) => unknown;
      return savepoint((inner) => work(lend(inner, options)));
    },
  }) as Transaction;
}

function failure(cause: unknown): TransactionError {
  if (/^40(001|P01)$/.test(codeOf(cause))) return serializationFailure(cause);
  if (isServerError(cause) || isConnectionLoss(cause)) {
    return databaseError("finish the transaction", cause);
  }
  const message = `The transaction rolled back: ${describeCause(cause).replace(/\.$/, "")}.`;
  return { kind: "TransactionAborted", message, cause };
}
