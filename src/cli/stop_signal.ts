import { setMaxListeners } from "node:events";
import process from "node:process";
import { warn } from "./terminal.ts";

const EXIT_CODES = { SIGINT: 130, SIGTERM: 143 };

/**
 * Gives a signal that the first SIGINT or SIGTERM aborts, with its exit code as the reason. The
 * second ends the process, which rolls back any open transaction.
 */
export function stopSignal({ quiet = false } = {}): AbortSignal {
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  for (const [name, code] of Object.entries(EXIT_CODES)) {
    process.on(name, () => {
      if (stop.signal.aborted) process.exit(code);
      if (!quiet) warn("Stopping between transactions. Interrupt again to stop at once.");
      stop.abort(code);
    });
  }
  return stop.signal;
}
