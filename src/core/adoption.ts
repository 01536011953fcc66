import { quote } from "./describe.ts";
import {
  configuration,
  type ConfigurationError,
  type ErrorOf,
  type NotMigrated,
} from "./errors.ts";
import { describeBlocker } from "./horizon.ts";
import type { Blocker } from "./source.ts";

/** How far the numbering of a table's existing rows has got, over all calls of `migrate()`. */
export interface AdoptionProgress {
  /** The rows that have their position. */
  readonly numbered: number;
  /** The rows that need one. */
  readonly total: number;
}

/** Another transaction kept the table's lock for too long. The call changed nothing. */
export interface TableBusy extends ErrorOf<"TableBusy"> {
  /** The oldest transaction that was in the way, if it was still there. */
  readonly blocker: Blocker | null;
}

/** The signal aborted `migrate()`. What it had numbered is kept for the next call. */
export type MigrationCancelled = ErrorOf<"MigrationCancelled">;

/** What keeps consumers from an adopted table, as the SQL function `obstacle()` names it. */
export type Obstacle = keyof typeof OBSTACLES;

/** Each obstacle in words. `migrate()` clears the first three. */
export const OBSTACLES = {
  unnumbered: "the existing rows of the adopted table are not all numbered yet. Wait for " +
    "migrate(), or call it again if it was interrupted",
  changed: "rows of the adopted table were changed while they were being numbered. Call migrate()",
  detached: "a trigger on the adopted table was disabled or dropped, so rows may have no " +
    "position. Call migrate()",
  inherited: "another table now inherits from the adopted one, and its rows get no positions. " +
    "End that inheritance",
  replaced: "the adopted table was renamed, and another has taken its name. Adopt that one into " +
    "another schema",
  keyless: "the adopted table has lost the unique index that identifies its rows. Create it again",
} as const;

/** What `migrate()` does about an obstacle, unless it takes a person. */
export function cureFor(obstacle: Obstacle): "Number" | "Attach" | undefined {
  if (obstacle === "unnumbered" || obstacle === "changed") return "Number";
  if (obstacle === "detached") return "Attach";
}

/** Builds the error for an obstacle that `migrate()` cannot clear. */
export function unusable(schema: string, obstacle: Obstacle): ConfigurationError {
  return configuration(`Cannot read from schema ${quote(schema)}: ${OBSTACLES[obstacle]}.`);
}

/** Builds the error that a reader gets for an obstacle. */
export function obstructed(schema: string, obstacle: Obstacle): NotMigrated | ConfigurationError {
  const error = unusable(schema, obstacle);
  return cureFor(obstacle) === undefined ? error : { ...error, kind: "NotMigrated" };
}

/** Builds a {@link TableBusy}. */
export function tableBusy(table: string, waitedMs: number, blocker: Blocker | null): TableBusy {
  return {
    kind: "TableBusy",
    message: `Cannot lock table ${quote(table)} without holding up its writers: for ${waitedMs} ` +
      `ms it was in use by ${blocker ? describeBlocker(blocker) : "other transactions"}. ` +
      "Try again when that has ended, or raise giveUpAfterMs.",
    blocker,
  };
}

/** The {@link MigrationCancelled} error. */
export const MIGRATION_CANCELLED: MigrationCancelled = {
  kind: "MigrationCancelled",
  message: "The adoption was cancelled. Call migrate() again to go on from where it stopped.",
};
