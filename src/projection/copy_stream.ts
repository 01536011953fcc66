import type { Readable, Writable } from "node:stream";
import { MISUSE } from "../core/sql_text.ts";

/** What a COPY statement gives. */
export type CopyStream = Readable | Writable;

/** Resolves when a COPY is over, and rejects if it failed or its input was cut short. */
export function copyEnded(stream: CopyStream): Promise<void> {
  return new Promise((resolve, reject) => {
    stream.on("error", reject).on("close", () => {
      if ("end" in stream && !stream.writableFinished) reject(new Error(MISUSE.copy));
      else resolve();
    });
  });
}

/** Ends a COPY that its borrower left open, since no other statement can be sent until then. */
export function cutOff(stream: CopyStream): void {
  if (!("end" in stream && stream.writableEnded)) stream.destroy();
}
