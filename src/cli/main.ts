#!/usr/bin/env node
/**
 * The `tidemark` command. Loading this module runs it on the process's arguments.
 *
 * @module
 */
import process from "node:process";
import { reportFailure, thrownFailure } from "./failure.ts";
import { runProgram } from "./program.ts";
import { flush } from "./terminal.ts";

// A user's module may hold a pool or a timer open, so the process does not wait to run out of work.
async function exit(code: number): Promise<void> {
  await flush();
  process.exit(code);
}

function crash(thrown: unknown): Promise<void> {
  return exit(reportFailure(thrownFailure(thrown)));
}

process.on("uncaughtException", crash).on("unhandledRejection", crash);
// A write's own callback hears of a closed pipe.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

await runProgram(process.argv.slice(2)).then(exit, crash);
