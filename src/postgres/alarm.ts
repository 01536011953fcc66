import { setMaxListeners } from "node:events";
import { shield } from "../core/observer.ts";

/** Calls `listener` when the signal aborts, or now if it has. The result takes the listener off. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal === undefined) return () => {};
  // One signal often stops many subscribers, which Node would take for a leak and warn of.
  // It refuses a signal from a polyfill, which does not warn either.
  shield(() => setMaxListeners(0, signal));
  if (signal.aborted) listener();
  else signal.addEventListener("abort", listener, { once: true });
  return () => signal.removeEventListener("abort", listener);
}

/** Waits `ms`, or until the signal aborts. It never rejects. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return alarm().wait(ms, signal);
}

/** Gives what `pending` resolves to, or `undefined` as soon as the signal aborts. */
export function unlessAborted<Value>(
  pending: Promise<Value>,
  signal: AbortSignal,
): Promise<Value | undefined> {
  return new Promise((resolve, reject) => {
    pending.then(resolve, reject).finally(onAbort(signal, () => resolve(undefined)));
  });
}

/** Lets one waiter sleep until it is woken. A ring while nobody waits ends the next wait. */
export interface Alarm {
  /** Ends the current wait, or else the next one. */
  readonly ring: () => void;
  /** Waits for a ring, at most `ms`, or until the signal aborts. It never rejects. */
  readonly wait: (ms: number, signal?: AbortSignal) => Promise<void>;
}

/** Makes an {@link Alarm}. */
export function alarm(): Alarm {
  let rung = false;
  let wake: (() => void) | undefined;
  return {
    ring: () => wake === undefined ? void (rung = true) : wake(),
    wait: (ms, signal) =>
      new Promise((resolve) => {
        const end = (): void => {
          clearTimeout(timer);
          signal?.removeEventListener("abort", end);
          rung = false;
          wake = undefined;
          resolve();
        };
        const timer = setTimeout(end, ms);
        signal?.addEventListener("abort", end);
        wake = end;
        if (rung || signal?.aborted) end();
      }),
  };
}
