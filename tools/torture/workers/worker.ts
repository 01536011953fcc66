// What every worker starts from.
import { openSync, writeSync } from "node:fs";
import process from "node:process";
import postgres from "postgres";
import { eventStore, projectionStore } from "@tidemark/postgres";
import { events } from "../models.ts";
import type { Orders, Report } from "../protocol.ts";

export const orders: Orders = JSON.parse(process.env.TORTURE_ORDERS!);

// With the driver's own back-off, the pools would sit out up to 20 seconds after each crash.
const options = {
  connection: { application_name: orders.name },
  backoff: () => 0.2,
  onnotice() {},
};
export const sql = postgres(orders.source, options);
export const store = eventStore(sql, { events });
export const destination = projectionStore(postgres(orders.destination, options));

/** Tells the run. */
export function report(line: Report): void {
  console.log(JSON.stringify(line));
}

/**
 * Gives the function that adds a position to a journal. All processes append to the one file
 * unbuffered, so it has the true order of their effects, and a SIGKILL loses none.
 */
export function journal(name: string): (position: number) => void {
  const file = openSync(`${orders.folder}/${name}`, "a");
  return (position) => void writeSync(file, `${position}\n`);
}

/** Reports an error, unless it is of a kind that the faults are expected to cause. */
export function tolerate(error: { kind: string; message: string }, ...kinds: string[]): void {
  if (kinds.includes(error.kind) || "transient" in error && error.transient) return;
  report({ kind: "Broke", message: `${error.kind}: ${error.message}` });
}

/** How the faults may end a run of a projector, besides with trouble that passes. */
export const INTERRUPTIONS = [
  "CommitIndeterminate",
  "LeadershipBusy",
  "LeadershipLost",
  "SourceBlocked",
];

const stop = new AbortController();

/** Aborts when the run sends a line. */
export const stopped: AbortSignal = stop.signal;

// The input closes when the run dies, however it dies.
process.stdin.on("data", () => stop.abort()).on("end", () => process.exit(1));
report({ kind: "Started" });
