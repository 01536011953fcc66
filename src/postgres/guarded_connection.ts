import { err, ok, type Result } from "neverthrow";
import type postgres from "postgres";
import { sleep } from "./alarm.ts";
import { ask } from "./ask.ts";
import { codeOf, isConnectionLoss, isServerError } from "./database_error.ts";
import { ownClient } from "./own_client.ts";
import { type Client, query, type Queryable } from "./query.ts";

/** How long a session that holds a lock may be silent before either end gives it up. */
export const SILENCE_TIMEOUT_MS = 20_000;

/** Why a transaction is not known to have committed. */
export type Uncommitted<Failure> =
  /** `work` gave this `Err`, and the transaction rolled back. */
  | { readonly kind: "Refused"; readonly error: Failure }
  /** It did not commit: `work` threw, the server refused, or the connection was lost in time. */
  | { readonly kind: "RolledBack"; readonly cause: unknown }
  /** The connection was lost around `COMMIT`. */
  | { readonly kind: "Indeterminate"; readonly cause: unknown };

/**
 * A connection of our own, for holding locks while user code runs. The server drops it when this
 * process falls silent, this process drops it when the server does, and it never reconnects.
 *
 * @internal
 */
export interface GuardedConnection {
  /** For statements outside a transaction. */
  readonly sql: Client;
  /** Aborts once the connection is lost or closed. */
  readonly lost: AbortSignal;
  /**
   * Runs `work` in a read committed transaction with a durable commit, and rolls back when it
   * gives an `Err`. It returns only after `work` has, even if the connection is lost first.
   */
  transaction<Value, Failure>(
    work: (tx: postgres.TransactionSql) => Promise<Result<Value, Failure>>,
  ): Promise<Result<Value, Uncommitted<Failure>>>;
  /** Drops the connection, which releases its locks. Safe to repeat. */
  close(): Promise<void>;
}

/** How to guard a connection. */
export interface GuardOptions {
  /** See {@link SILENCE_TIMEOUT_MS}. */
  readonly timeoutMs: number;
  /** The heartbeat between transactions. Giving `false` closes the connection. */
  readonly whileIdle?: (sql: Client) => Promise<boolean>;
}

/**
 * The select list that has the server watch a session, for the transaction or for good. These are
 * not start-up parameters because poolers refuse those.
 */
export function guardSettings(timeoutMs: number, scope: "transaction" | "session"): string {
  const set = (name: string, value: string | number): string =>
    `set_config('${name}', '${value}', ${scope === "transaction"})`;
  return [
    set("idle_in_transaction_session_timeout", timeoutMs),
    set("tcp_user_timeout", timeoutMs),
    ...(scope === "session" ? [set("idle_session_timeout", timeoutMs)] : []),
    // It would end every transaction of a slow handler, and exists only from PostgreSQL 17.
    `case when current_setting('transaction_timeout', true) <> '0'
       then ${set("transaction_timeout", 0)} end`,
    // A server that cannot watch for a closed socket refuses this setting.
    `case when version() ~ 'linux' then ${set("client_connection_check_interval", 500)} end`,
    `case when current_setting('synchronous_commit') = 'off'
       then ${set("synchronous_commit", "on")} end`,
  ].join(", ");
}

const BEATS_PER_TIMEOUT = 4;
const COPY_POLL_MS = 50;

// The driver would say that the client was ended, which of a user's client means for good.
const LOST = { code: "CONNECTION_CLOSED", message: "the connection was lost" };

/** Makes a {@link GuardedConnection} to the server behind the user's client. */
export function guardedConnection(user: Client, options: GuardOptions): GuardedConnection {
  const { timeoutMs, whileIdle = ping } = options;
  const lost = new AbortController();
  const sql = ownClient(user, { onclose: () => void close() });
  const prelude = `select pg_backend_pid() as pid, ${guardSettings(timeoutMs, "transaction")}`;
  let open: { tx?: postgres.TransactionSql; pid?: string } | undefined;
  let unanswered = 0;

  const timer = setInterval(async () => {
    if (unanswered++ === 0) {
      if (!await beat().catch(isServerError)) await close();
      unanswered = 0;
    } else if (unanswered % BEATS_PER_TIMEOUT === 0) {
      // A heartbeat queues behind a slow statement, so silence alone does not mean a dead line.
      const working = await isWorking(user, open?.pid, timeoutMs / BEATS_PER_TIMEOUT);
      if (!working && unanswered >= BEATS_PER_TIMEOUT) await close();
    }
  }, timeoutMs / BEATS_PER_TIMEOUT);

  async function beat(): Promise<boolean> {
    if (open === undefined) return await whileIdle(sql);
    // While `begin` or `commit` is under way, this waits its turn on the client.
    while (!await ping(open?.tx ?? sql)) await sleep(COPY_POLL_MS, lost.signal);
    return true;
  }

  function close(): Promise<void> {
    clearInterval(timer);
    lost.abort();
    return sql.end({ timeout: 0 });
  }

  async function transaction<Value, Failure>(
    work: (tx: postgres.TransactionSql) => Promise<Result<Value, Failure>>,
  ): Promise<Result<Value, Uncommitted<Failure>>> {
    if (lost.signal.aborted) return err({ kind: "RolledBack", cause: LOST });
    const current: typeof open = open = {};
    let running: Promise<Result<Value, Failure>> | undefined;
    let result: Result<Value, Failure> | undefined;
    let committing = false;
    try {
      await sql.begin("isolation level read committed", async (tx) => {
        current.tx = tx;
        query<{ pid: string }>(tx, prelude).then(([row]) => current.pid = row.pid, () => {});
        result = await (running = work(tx)).finally(() => current.tx = undefined);
        if (result.isErr()) throw result;
        committing = !lost.signal.aborted;
      });
      return ok((result as Result<Value, never>)._unsafeUnwrap());
    } catch (cause) {
      if (isConnectionLoss(cause)) await close();
      await running?.catch(() => {});
      if (result?.isErr()) return err({ kind: "Refused", error: result.error });
      return err({
        kind: committing && lost.signal.aborted ? "Indeterminate" : "RolledBack",
        cause,
      });
    } finally {
      if (open === current) open = undefined;
    }
  }

  return { sql, lost: lost.signal, transaction, close };
}

// An empty statement writes nothing, and is answered even in a transaction that has failed.
// Gives `false` during a COPY, when nothing can be sent.
async function ping(sql: Queryable): Promise<boolean> {
  const pending = sql.unsafe(";");
  // The driver fails a transaction in which any query rejected, so this one must not.
  const inside = pending as unknown as Record<"resolve" | "reject", (value: unknown) => void>;
  const { reject } = inside;
  inside.reject = (cause) =>
    codeOf(cause) === "COPY_IN_PROGRESS" ? inside.resolve(null) : reject.call(inside, cause);
  return await pending !== null;
}

async function isWorking(user: Client, pid: string | undefined, ms: number): Promise<boolean> {
  if (pid === undefined) return false;
  const probe = ownClient(user);
  // A login that has switched role sees no state, and the server ends its session if that idles.
  const rows = await ask(
    "check on a slow statement",
    query(
      probe,
      `select from pg_stat_activity
       where pid = $1::int and coalesce(state, 'active') = 'active'
         and wait_event_type is distinct from 'Client'`,
      [pid],
    ),
    ms,
  );
  await probe.end({ timeout: 0 });
  // A refusal, such as too many connections, at least shows that the server can be reached.
  return rows.match(
    ({ length }) => length > 0,
    ({ cause }) => !isConnectionLoss(cause) && isServerError(cause),
  );
}
