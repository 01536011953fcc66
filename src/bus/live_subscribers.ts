import { type Alarm, alarm, onAbort } from "../postgres/alarm.ts";
import { deliver } from "./deliver.ts";
import type { BusParts, Subscriber } from "./subscriber.ts";

/** A name that is taken while its row is being registered. */
export interface Place {
  /** Starts delivery, unless the subscriber was stopped meanwhile. */
  start(what: Pick<Subscriber, "handler" | "events" | "filter">): void;
  giveUp(): void;
}

/** The subscribers of one bus. While none runs, it holds no timer and no connection. */
export interface LiveSubscribers {
  /** Takes a name until its subscriber stops. Gives `undefined` if it is taken. */
  reserve(name: string, signal?: AbortSignal): Place | undefined;
  /** Has a subscriber look at its row now, even in a back-off. */
  moved(name: string): void;
  stop(name: string): void;
  /** Resolves once every handler has returned and the bus's connections are closed. */
  stopAll(): Promise<void>;
}

/** Makes the {@link LiveSubscribers} of a bus. */
export function liveSubscribers(parts: BusParts): LiveSubscribers {
  const named = new Map<string, { stop(): void; readonly wake: Alarm; readonly moved: Alarm }>();
  const unfinished = new Set<Promise<void>>();
  let running = 0;
  let release: (() => Promise<unknown>) | undefined;

  // One listener and one timer for all, so that they look together and share their reads.
  function watch(): () => Promise<unknown> {
    const ring = (): void => named.forEach(({ wake }) => wake.ring());
    const timer = setInterval(ring, parts.plan.pollIntervalMs);
    const unwatch = parts.source.watch(ring);
    return () => (clearInterval(timer), Promise.all([unwatch(), parts.locks.trim()]));
  }

  async function run(subscriber: Subscriber, stop: () => void): Promise<void> {
    if (running++ === 0) release = watch();
    try {
      await deliver(subscriber);
    } finally {
      stop();
      if (--running === 0) await release?.();
    }
  }

  function reserve(name: string, signal?: AbortSignal): Place | undefined {
    if (named.has(name)) return;
    const stopped = new AbortController();
    const stop = (): void => stopped.abort();
    const alarms = { wake: alarm(), moved: alarm() };
    named.set(name, { stop, ...alarms });
    const detach = onAbort(signal, stop);
    onAbort(stopped.signal, () => (named.delete(name), detach()));
    return {
      start(what) {
        if (stopped.signal.aborted) return;
        const consumer = { kind: "subscription", name, lane: 0 } as const;
        const subscriber = { ...parts, ...what, ...alarms, name, consumer };
        const task = run({ ...subscriber, stopped: stopped.signal }, stop)
          .finally(() => unfinished.delete(task));
        unfinished.add(task);
      },
      giveUp: stop,
    };
  }

  return {
    reserve,
    moved(name) {
      named.get(name)?.wake.ring();
      named.get(name)?.moved.ring();
    },
    stop: (name) => named.get(name)?.stop(),
    async stopAll() {
      named.forEach(({ stop }) => stop());
      await Promise.all(unfinished);
    },
  };
}
