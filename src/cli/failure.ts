import type { Result, ResultAsync } from "neverthrow";
import { describeCause } from "../core/describe.ts";
import type { ErrorOf } from "../core/errors.ts";
import { warn } from "./terminal.ts";

/** An error of the library, or of the command line's own. */
export type Failure = ErrorOf<string>;

/** How a command ends: with a failure to report, or with an exit code, which is 0 if absent. */
export type Ending = Result<number | void, Failure>;

/** A command on its way to an {@link Ending}. */
export type Running = ResultAsync<number | void, Failure>;

/** The exit codes, as docs/cli.md gives them. A signal adds its number to 128. */
export const EXIT = { failed: 1, usage: 2, unreachable: 3, schema: 4, unhealthy: 5, busy: 6 };

const EXIT_BY_KIND: Record<string, number> = {
  Configuration: EXIT.usage,
  Unreachable: EXIT.unreachable,
  Absent: EXIT.schema,
  NotMigrated: EXIT.schema,
  SchemaTooNew: EXIT.schema,
  Unhealthy: EXIT.unhealthy,
  LeadershipBusy: EXIT.busy,
};

/** Says what failed in one line, and gives the exit code for it. */
export function reportFailure({ kind, message }: Failure): number {
  warn(message.replace(/leadership: "lease"/, "--leadership lease"));
  return EXIT_BY_KIND[kind] ?? EXIT.failed;
}

/** The failure for something that was thrown. */
export function thrownFailure(thrown: unknown): Failure {
  return { kind: "Thrown", message: describeCause(thrown) };
}
