import { setMaxListeners } from "node:events";

/** Calls `listener` when the signal aborts, or now if it has. The result takes the listener off. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal === undefined) return () => {};
  // One signal often stops many subscribers, which Node would take for a leak and warn of.
  setMaxListeners(0, signal);
  if (signal.aborted) listener();
  else signal.addEventListener("abort", listener, { once: true });
  return () => signal.removeEventListener("abort", listener);
}
