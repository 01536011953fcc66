import { shield } from "../core/observer.ts";
import { backoff } from "../core/retry.ts";
import { sleep } from "./alarm.ts";
import { ask } from "./ask.ts";
import { isEnded } from "./database_error.ts";
import { ownClient } from "./own_client.ts";
import { type Client, query, type Queryable } from "./query.ts";

const CHANNEL = "tidemark";
const ANSWER_MS = 4_000;
const RECONNECT = { maxAttempts: Infinity, initialDelayMs: 50, maxDelayMs: 1_000 };
const QUIET_MS = 10;
const MAX_QUIET_MS = 100;

/**
 * Makes a store's `watch`. All watchers share one connection, which is open only while there are
 * any. They are also woken each time it connects, since wake-ups may have been lost meanwhile. It is
 * checked every `patienceMs`, and replaced when it takes that long to answer.
 */
export function wakeupListener(
  sql: Client,
  schema: string,
  patienceMs: number = ANSWER_MS,
): (onWake: () => void) => () => Promise<void> {
  const watchers = new Set<{ onWake: () => void }>();
  const wake = (): void => watchers.forEach(({ onWake }) => shield(onWake));
  let listening: { stop: AbortController; done: Promise<void> } | undefined;

  async function listen(stop: AbortSignal): Promise<void> {
    for (let failures = 1; !stop.aborted; failures++) {
      // A client that cannot even be copied is reported by the consumer's first read.
      if (await session(stop).catch(() => false)) failures = 1;
      await sleep(backoff(RECONNECT, failures, Math.random()), stop);
    }
  }

  /** Listens until the connection is lost or stopped, and gives whether it ever worked. */
  async function session(stop: AbortSignal): Promise<boolean> {
    const over = new AbortController();
    const close = (): Promise<void> => (over.abort(), own.end({ timeout: 0 }));
    const own = ownClient(sql, {
      onclose: close,
      onnotify: (_, payload) => payload === schema && wake(),
    });
    stop.addEventListener("abort", close);
    let worked = false;
    while (!over.signal.aborted) {
      // Not a cancel, which would open one more connection to a server that does not answer.
      const silence = setTimeout(close, patienceMs);
      // Listening again changes nothing, so it serves as the heartbeat.
      await own.unsafe(`listen ${CHANNEL}`).catch(close);
      clearTimeout(silence);
      if (!worked && !over.signal.aborted) (worked = true, wake());
      await sleep(patienceMs, over.signal);
    }
    stop.removeEventListener("abort", close);
    await close();
    return worked;
  }

  return (onWake) => {
    const watcher = { onWake };
    watchers.add(watcher);
    if (listening === undefined) {
      const stop = new AbortController();
      listening = { stop, done: listen(stop.signal) };
    }
    const joined = listening;
    return async () => {
      if (watchers.delete(watcher) && watchers.size === 0) {
        listening = undefined;
        joined.stop.abort();
      }
      if (joined.stop.signal.aborted) await joined.done;
    };
  };
}

/**
 * Makes the call that wakes a store's consumers after a commit. The first wake-up goes at once, and
 * all that are asked for in the next few milliseconds go as one. A writer whose `positions` show
 * that it is one of many keeps quiet for longer, since the others are waking consumers too.
 */
export function wakeupSender(sql: Client, schema: string): (positions?: readonly number[]) => void {
  let sending = false;
  let wanted = false;
  let since = { first: 0, last: 0, own: 0 };
  const send = (via: Queryable, ms?: number): ReturnType<typeof ask> =>
    ask("wake consumers", query(via, `select pg_notify('${CHANNEL}', $1)`, [schema]), ms);

  async function drain(): Promise<void> {
    sending = true;
    while (wanted) {
      wanted = false;
      const sent = await send(sql);
      if (sent.isErr() && isEnded(sent.error)) {
        // The user ended the pool straight after appending.
        const own = ownClient(sql);
        await send(own, ANSWER_MS);
        await own.end({ timeout: 0 });
      }
      const { first, last, own } = since;
      const writers = own > 0 && first > 0 ? Math.max((last - first) / own, 1) : 1;
      since = { first: last, last, own: 0 };
      await sleep(Math.min(QUIET_MS * writers, MAX_QUIET_MS));
    }
    sending = false;
  }

  return (positions = []) => {
    since.own += positions.length;
    since.last = positions.at(-1) ?? since.last;
    wanted = true;
    if (!sending) void drain();
  };
}
