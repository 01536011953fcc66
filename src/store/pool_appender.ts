import { err, ok, type Result } from "neverthrow";
import type postgres from "postgres";
import { type Appended, type AppendError, streamLocked } from "../core/append.ts";
import { columnsOf, resultsOf } from "../core/append_columns.ts";
import { type CheckedAppend, writesOf } from "../core/check_writes.ts";
import { backoff } from "../core/retry.ts";
import { sleep } from "../postgres/alarm.ts";
import { codeOf, databaseError, isServerError, isTrouble } from "../postgres/database_error.ts";
import { type Client, query } from "../postgres/query.ts";
import { allowanceMs, type AppendCall, replyIn, type ReplyRow } from "./append_call.ts";
import { awaitCommit, type Unconfirmed, writeDeadline } from "./await_commit.ts";

/** How an append ended. */
export type AppendResult = Result<Appended, AppendError>;

/** Sends appends on the user's pool, each statement a transaction of its own. */
export interface PoolAppender {
  /** Sends appends as one statement. Gives nothing when each must be tried `alone` instead. */
  together(appends: readonly CheckedAppend[]): Promise<AppendResult[] | undefined>;
  /** Sends one append, and waits for its streams until the lock time-out has run from `since`. */
  alone(append: CheckedAppend, since: number): Promise<AppendResult>;
}

// Long enough for another append's commit, and short enough not to hold up a group for long.
const SHARED_WAIT_MS = 50;
const PROBE_MS = 2;
const PROBES = { maxAttempts: Infinity, initialDelayMs: 4, maxDelayMs: 200 };

// A lock time-out; a deadlock with a caller's transaction; an id that was stored meanwhile.
const CONTENDED = /^(55P03|40P01|23505)$/;
const NOT_READ_COMMITTED = "TM003";

/** The streams of an append. */
export function streamsOf({ writes }: CheckedAppend): string[] {
  return [...new Set(writes.map(({ stream }) => stream))];
}

/** Makes a {@link PoolAppender}. It calls `wake` after each commit that stored events. */
export function poolAppender(
  sql: Client,
  call: AppendCall,
  lockTimeoutMs: number,
  wake: (positions: readonly number[]) => void,
): PoolAppender {
  let stricterDefault = false;
  let someoneWaits = false;

  async function attempt(
    via: postgres.ISql,
    appends: readonly CheckedAppend[],
    lockMs: number,
  ): Promise<Result<AppendResult[], Unconfirmed>> {
    const columns = columnsOf(appends);
    const statement = call(via, appends, columns, { whole: true, wake: false, lockMs });
    const deadlineMs = writeDeadline(sql) + allowanceMs(appends) + lockMs;
    const asked = stricterDefault;
    // A batch is one transaction and one round trip, and the setting ends with it.
    const answer = asked
      ? (await awaitCommit(
        via.batch([query(via, "set transaction_isolation = 'read committed'"), statement]),
        deadlineMs,
      )).map(([, rows]) => rows as ReplyRow[])
      : await awaitCommit<ReplyRow[]>(statement, deadlineMs);
    if (answer.isOk()) {
      const reply = replyIn(answer.value[0]);
      if (reply.drawn.length > 0) wake(reply.drawn);
      return ok(resultsOf(appends, columns, reply));
    }
    if (asked || codeOf(answer.error.cause) !== NOT_READ_COMMITTED) return err(answer.error);
    stricterDefault = true;
    return attempt(via, appends, lockMs);
  }

  /**
   * One append at a time waits in the server's queue, on a connection that nothing is pipelined
   * behind, and only while the pool has another. The rest look again later and hold nothing.
   */
  async function wait(append: CheckedAppend, ms: number): ReturnType<typeof attempt> {
    if (someoneWaits || sql.options.max - sql.stats.leased < 2) {
      return attempt(sql, [append], PROBE_MS);
    }
    someoneWaits = true;
    const reserving = sql.reserve();
    const timer = setTimeout(() => reserving.cancel(), SHARED_WAIT_MS);
    const reserved = await reserving.catch(() => undefined);
    clearTimeout(timer);
    const result = await attempt(reserved ?? sql, [append], reserved ? ms : PROBE_MS);
    reserved?.release();
    someoneWaits = false;
    return result;
  }

  return {
    async together(appends) {
      const results = await attempt(sql, appends, Math.min(SHARED_WAIT_MS, lockTimeoutMs));
      const shared = appends.length > 1;
      if (results.isOk()) {
        const [first] = results.value;
        const unsettled = shared && first.isErr() && first.error.kind === "EventIdReused";
        return unsettled ? undefined : results.value;
      }
      const { cause, indeterminate } = results.error;
      const oneToBlame = CONTENDED.test(codeOf(cause)) ||
        shared && isServerError(cause) && !isTrouble(cause);
      if (oneToBlame && !indeterminate) return undefined;
      return appends.map((append) => err(failure(append, results.error)));
    },

    async alone(append, since) {
      let results = await attempt(sql, [append], PROBE_MS);
      for (let tries = 1; results.isErr(); tries++) {
        const code = codeOf(results.error.cause);
        const left = Math.ceil(since + lockTimeoutMs - performance.now());
        if (!CONTENDED.test(code) || code === "23505" && tries > 2) {
          return err(failure(append, results.error));
        }
        if (left <= 0 && code !== "23505") {
          return err(streamLocked(streamsOf(append), lockTimeoutMs));
        }
        if (tries > 1) await sleep(Math.min(backoff(PROBES, tries, Math.random()), left));
        results = await wait(append, Math.max(left, PROBE_MS));
      }
      return results.value[0];
    },
  };
}

function failure(append: CheckedAppend, { indeterminate, cause }: Unconfirmed): AppendError {
  if (!indeterminate) return databaseError("append", cause);
  return {
    kind: "CommitIndeterminate",
    message: `The server did not confirm the append (${codeOf(cause)}), so all of it is stored ` +
      "or none of it. Append this error's writes again: they carry their ids, so that is safe.",
    writes: writesOf(append),
    cause,
  };
}
