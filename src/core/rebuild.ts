import { ok, type Result } from "neverthrow";
import { check, type Problem } from "./checks.ts";
import { quote } from "./describe.ts";
import {
  configuration,
  type ConfigurationError,
  type ErrorOf,
  type IdentityError,
} from "./errors.ts";
import { laneCount, laneKeyId } from "./lanes.ts";
import { checkIdentity, type Identity, type Progress } from "./progress.ts";
import type { Projector } from "./projector.ts";
import { backoff } from "./retry.ts";
import { type Cursor, START } from "./source.ts";

/** Why a rebuild that has caught up cannot swap yet. It waits and tries again. */
export type SwapDelayed = ErrorOf<"SwapDelayed">;

/** Builds a {@link SwapDelayed}. */
export function swapDelayed(name: string, reason: string, cause?: unknown): SwapDelayed {
  const message = `The rebuild of projector ${quote(name)} is waiting to swap: ${reason}.`;
  return { kind: "SwapDelayed", message, cause };
}

/** Builds the error for a rebuild that cannot go on. `reason` ends with the way out. */
export function rebuildRefused(name: string, reason: string, cause?: unknown): ConfigurationError {
  const message = `Projector ${quote(name)} cannot be rebuilt: ${reason}. The live model is ` +
    "untouched.";
  return { ...configuration(message), cause };
}

/** Builds the error for a rebuild that the live projector has fallen behind. */
export function resetMeanwhile(name: string): ConfigurationError {
  return rebuildRefused(name, "it was reset meanwhile. Rebuild again, which starts afresh");
}

/** Rewords a failure to lead a rebuild, for which standing by is no way out. */
export function asRebuildBusy<Error extends ErrorOf<string>>(name: string, error: Error): Error {
  if (error.kind !== "LeadershipBusy") return error;
  const message = `A rebuild of projector ${
    quote(name)
  } is running. Wait for it, or cancel it first.`;
  return { ...error, message };
}

/** Checks what a rebuild needs beyond what a run does. */
export function checkRebuild(
  { name, tables }: Projector,
  alter: unknown,
): Result<void, ConfigurationError> {
  return check(
    tables === undefined
      ? "it does not say which tables to replace. Declare its tables"
      : undefined,
    alter === undefined || typeof alter === "string" ? undefined : "alter must be a string of SQL",
  ).mapErr(({ message }) => rebuildRefused(name, message));
}

/** Checks that the live positions are positions in the store that the rebuild reads. */
export function checkSameLog(
  live: readonly Progress[],
  { sourceId, storeId }: Pick<Identity, "sourceId" | "storeId">,
): Result<void, IdentityError> {
  if (live.length === 0) return ok();
  const [{ projector, identity }] = live;
  return checkIdentity(projector, identity, { ...identity, sourceId, storeId });
}

/** Only a higher revision keeps code that was written for the old columns away from new ones. */
export function revisionProblem(
  { revision = 1 }: Projector,
  live: readonly Progress[],
  columnsChange: boolean,
): Problem {
  const built = live[0]?.identity.revision ?? 0;
  if (!columnsChange || revision > built) return;
  return `its columns would change while the old code could still run. Raise its revision above ${built}`;
}

/** Why a projector's tables may hold rows that no replay of its events gives, if they may. */
export function foreignRowsOf({ reset }: Projector, live: readonly Progress[]): Problem {
  if (live.length === 0) {
    return "the projector has never run. Rebuild under the name of the one that wrote them, or replay";
  }
  if (reset !== undefined) {
    return "reset may count on them. Have it insert the rows that the model starts with, or " +
      "leave reset out if the table is meant to be empty";
  }
}

/** All of a definition that decides what a rebuild builds. Work done under another is discarded. */
export function definitionOf(projector: Projector, identity: Identity, alter = ""): string {
  const parts = projector as unknown as Record<string, unknown>;
  const code = ["apply", "statements", "key", "keyColumn", "evolve", "decode", "reset"];
  return JSON.stringify([identity, alter, code.map((part) => String(parts[part]))]);
}

/** The cursors of the lane furthest behind and of the one furthest ahead. */
export function spanOf(live: readonly Progress[]): [first: Cursor, last: Cursor] {
  const cursors = live.map(({ cursor }) => cursor).sort((a, b) => a.position - b.position);
  return [cursors[0] ?? START, cursors.at(-1) ?? START];
}

/** Whether each lane of a projector takes the events that the live lane of its number did. */
export function splitsAlike(projector: Projector, live: readonly Progress[]): boolean {
  return live.length === laneCount(projector) && live[0].identity.laneKey === laneKeyId(projector);
}

/**
 * How far each lane of a rebuild may go. It takes only events that the live projector has passed,
 * so every one of them is a replay, and giving the rebuild up never leaves an effect owed or done.
 */
export function limitsOf(projector: Projector, live: readonly Progress[]): Cursor[] {
  if (splitsAlike(projector, live)) return live.map(({ cursor }) => cursor);
  return Array(laneCount(projector)).fill(spanOf(live)[0]);
}

/** Where a rebuild stands against its limits. Only a reset of the projector puts it ahead. */
export function standingOf(
  built: readonly Progress[],
  limits: readonly Cursor[],
): "Behind" | "Level" | "Ahead" {
  const leads = limits.map(({ position }, lane) => (built[lane]?.cursor.position ?? 0) - position);
  if (leads.some((lead) => lead > 0)) return "Ahead";
  return leads.every((lead) => lead === 0) ? "Level" : "Behind";
}

/**
 * A projector that puts events in the lanes that the live one did, or `undefined` when their key
 * is gone from the code. A fold has no effect beyond its rows, so any split does for it.
 */
export function withLiveKey(projector: Projector, { laneKey }: Identity): Projector | undefined {
  const candidates = [projector, { ...projector, lanes: undefined }];
  return candidates.find((each) => each.kind === "fold" || laneKeyId(each) === laneKey);
}

const SHORT_PASS_MS = 250;

/** Whether to hold the live projector for the rest: little is left, or chasing it gains nothing. */
export function isCloseEnough(passMs: number, previousPassMs: number): boolean {
  return passMs < SHORT_PASS_MS || passMs > previousPassMs * 0.9;
}

/** How long the live projector may be held for old snapshots, given how long the last ones took. */
export function snapshotPatience(lastWaitMs: number): number {
  return Math.min(Math.max(2 * lastWaitMs, 1000), 10_000);
}

/** The wait after a swap that had to give way. */
export function swapBackoff(attempt: number, random: number): number {
  return backoff({ maxAttempts: Infinity, initialDelayMs: 50, maxDelayMs: 2000 }, attempt, random);
}

/** Whether a statement's error shows that it went outside `schema`, or cannot run on its tables. */
export function isMisdirected(cause: unknown, schema: string): boolean {
  const { name, code = "", routine, schema_name, table_name } = Object(cause);
  if (name !== "PostgresError" || routine === "exec_stmt_raise") return false;
  if (table_name !== undefined) return schema_name !== schema && !/^pg_temp/.test(schema_name);
  return code.startsWith("42") && routine !== "ExecWithCheckOptions";
}
