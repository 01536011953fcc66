import { onAbort } from "../postgres/alarm.ts";
import { type GuardedConnection, guardedConnection } from "../postgres/guarded_connection.ts";
import type { Client } from "../postgres/query.ts";

/** A few connections of our own, opened on demand and lent in the order that they were asked for. */
export interface LockPool {
  /** Runs `work` with a connection. Gives `undefined` if the signal aborts before one is free. */
  lend<Value>(
    signal: AbortSignal,
    work: (connection: GuardedConnection) => Promise<Value>,
  ): Promise<Value | undefined>;
  /** Closes the connections that are not lent out. The pool can still be used. */
  trim(): Promise<void>;
}

/** Makes a {@link LockPool} to the server behind the user's client. */
export function lockPool(sql: Client, size: number, timeoutMs: number): LockPool {
  const idle: GuardedConnection[] = [];
  const queue = new Set<() => void>();
  let lent = 0;

  function admitted(signal: AbortSignal): Promise<boolean> | boolean {
    if (signal.aborted) return false;
    if (lent < size) return ++lent > 0;
    return new Promise((resolve) => {
      const admit = (): void => (detach(), resolve(true));
      const detach = onAbort(signal, () => (queue.delete(admit), resolve(false)));
      queue.add(admit);
    });
  }

  // The place goes straight to the next in line, so that one who asks again cannot jump the queue.
  function leave(): void {
    const [next] = queue;
    if (queue.delete(next)) next();
    else lent--;
  }

  function take(): GuardedConnection {
    const connection = idle.pop() ?? guardedConnection(sql, { timeoutMs });
    return connection.lost.aborted ? take() : connection;
  }

  return {
    async lend(signal, work) {
      if (!await admitted(signal)) return;
      const connection = take();
      try {
        return await work(connection);
      } finally {
        idle.push(connection);
        leave();
      }
    },
    async trim() {
      await Promise.all(idle.splice(0).map((connection) => connection.close()));
    },
  };
}
