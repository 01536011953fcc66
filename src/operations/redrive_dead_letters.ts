import { err, ok, type Result, safeTry } from "neverthrow";
import { checkProjector } from "../core/check_projector.ts";
import { check } from "../core/checks.ts";
import {
  checkRedrive,
  type RebuildUnderWay,
  type WhichLetters,
  whichProblem,
} from "../core/dead_letter.ts";
import { decodeEvent } from "../core/decode_event.ts";
import { quote } from "../core/describe.ts";
import type {
  AccessError,
  AfterCommitFailed,
  CommitIndeterminate,
  DecodeError,
  IdentityError,
} from "../core/errors.ts";
import type { StoredEvent } from "../core/event.ts";
import type { Observer } from "../core/observer.ts";
import { signalProblem } from "../core/operation_checks.ts";
import type { Projector } from "../core/projector.ts";
import { rebuildName } from "../core/rebuild_name.ts";
import { applicationError } from "../core/retry.ts";
import { ask } from "../postgres/ask.ts";
import { databaseError } from "../postgres/database_error.ts";
import {
  type GuardedConnection,
  guardedConnection,
  SILENCE_TIMEOUT_MS,
} from "../postgres/guarded_connection.ts";
import { identifier, query, type Queryable } from "../postgres/query.ts";
import { runAfterCommit } from "../projection/after_commit.ts";
import type { Applied, Applier } from "../projection/applier.ts";
import type { Destination } from "../projection/destination.ts";
import { type LendingError, lendingTransaction } from "../projection/lending_transaction.ts";
import { openApplier } from "../projection/open_applier.ts";
import { progressRows } from "../projection/progress_rows.ts";
import { CHOSEN, chosen, EVENT_COLUMNS, type LetterRow, storedEventOf } from "./dead_letters.ts";

/** How a redrive behaves. */
export interface RedriveOptions {
  /** Ends it between two letters. */
  readonly signal?: AbortSignal;
  /** Its `around` wraps each `apply`. */
  readonly observer?: Observer;
}

/** What a redrive did. A letter that was already gone counts as neither. */
export interface Redriven {
  /** How many events took effect. Their letters are gone. */
  readonly redriven: number;
  /** How many failed again. Their letters stay, with the new errors. */
  readonly failed: number;
}

/** What a redrive can fail with. The letters before the failure stay redriven. */
export type RedriveError =
  | AccessError
  | AfterCommitFailed
  | CommitIndeterminate
  | IdentityError
  | RebuildUnderWay;

interface Redrive {
  readonly destination: Destination;
  readonly projector: Projector;
  readonly connection: GuardedConnection;
  readonly applier: Applier;
}

// Longer than a frozen leader keeps its progress row.
const LOCK_TIMEOUT_MS = 1.5 * SILENCE_TIMEOUT_MS;
const POSITIONS_PER_READ = 1000;

/** Applies skipped events in position order, each in the transaction that deletes its letter. */
export async function redriveDeadLetters(
  destination: Destination,
  projector: Projector,
  which: WhichLetters,
  options?: RedriveOptions,
): Promise<Result<Redriven, RedriveError>> {
  const { signal, observer } = options ?? {};
  const valid = checkProjector(projector)
    .andThen(() => check(whichProblem(which), signalProblem(signal)));
  const usable = valid.isErr() ? valid : await destination.ready();
  if (usable.isErr()) return err(usable.error);

  const connection = guardedConnection(destination.sql, { timeoutMs: SILENCE_TIMEOUT_MS });
  const done = { redriven: 0, failed: 0 };
  const next = `select position from ${identifier(destination.schema)}.dead_letters
    where ${CHOSEN} and position > $3::bigint order by position limit ${POSITIONS_PER_READ}`;
  try {
    return await safeTry<Redriven, RedriveError>(async function* () {
      const through = yield* await mayRedrive(connection.sql, destination, projector)
        .catch((cause) => err(databaseError("redrive dead letters", cause)));
      const applier = yield* await openApplier(connection.sql, projector, 0, observer);
      const redrive = { destination, projector, connection, applier };
      for (let after = 0;;) {
        const pending = query(connection.sql, next, [projector.name, chosen(which), after]);
        const rows = yield* await ask("list dead letters", pending);
        for (const row of rows) {
          after = Number(row.position);
          // What the running projector skips from now on is left for the next redrive.
          if (after > through || signal?.aborted) return ok(done);
          const outcome = yield* await redriveOne(redrive, after);
          if (outcome !== "gone") done[outcome]++;
        }
        if (rows.length < POSITIONS_PER_READ) return ok(done);
      }
    });
  } finally {
    await connection.close();
  }
}

/** Checks the definition, and gives the position of the lane furthest ahead. */
async function mayRedrive(
  sql: Queryable,
  { schema }: Destination,
  projector: Projector,
  lock?: "for update",
): Promise<Result<number, IdentityError | RebuildUnderWay>> {
  let lanes = await progressRows(sql, schema, projector.name, lock);
  // A swap or a replay that we waited for may have put other rows in the place of those we saw.
  if (lanes.length !== lanes[0]?.identity.lanes) {
    lanes = await progressRows(sql, schema, projector.name, lock);
  }
  const rebuild = await progressRows(sql, schema, rebuildName(projector.name));
  return checkRedrive(projector, lanes, rebuild.length > 0)
    .map(() => Math.max(0, ...lanes.map(({ cursor }) => cursor.position)));
}

async function redriveOne(
  { destination, projector, connection, applier }: Redrive,
  position: number,
): Promise<Result<keyof Redriven | "gone", RedriveError>> {
  const { name } = projector;
  const doing = `redrive the event at position ${position} to projector ${quote(name)}`;
  const letters = `${identifier(destination.schema)}.dead_letters`;
  const letter = "projector = $1 and position = $2::bigint";
  let stored: StoredEvent | undefined;

  type Failure = RedriveError | DecodeError | LendingError;
  const result = await lendingTransaction<Applied | undefined, Failure>(
    connection,
    doing,
    async (sql, lend) => {
      await query(sql, "select set_config('lock_timeout', $1, true)", [LOCK_TIMEOUT_MS]);
      // Lock order: progress, the letter, the model. Runners, resets and swaps start there too.
      const through = await mayRedrive(sql, destination, projector, "for update");
      if (through.isErr()) return err(through.error);
      if (position > through.value) return ok(undefined);
      const text = `delete from ${letters} where ${letter} returning ${EVENT_COLUMNS}, replaying`;
      const [row] = await query<LetterRow>(sql, text, [name, position]);
      if (row === undefined) return ok(undefined);
      stored = storedEventOf(row);
      const event = decodeEvent(projector, stored);
      if (event.isErr()) return err(event.error);
      // Only progress has use for a count, and progress does not move.
      const delivery = { stored: { ...stored, count: 0 }, replaying: row.replaying === "t" };
      return await applier(lend, [{ ...delivery, event: event.value }], () => false);
    },
  );

  if (result.isOk()) {
    if (result.value === undefined) return ok("gone");
    const failure = await runAfterCommit(name, position, result.value.afterCommit);
    return failure === undefined ? ok("redriven") : err(failure);
  }
  const { error } = result;
  if (error.kind !== "Failed" && error.kind !== "Decode") return err(error);
  if (stored === undefined) return err(databaseError(doing, error.cause));
  const { message } = error.kind === "Decode" ? error : applicationError(name, stored, error.cause);
  const note = `update ${letters} set error = $3, attempts = attempts + 1 where ${letter}`;
  return (await ask(doing, query(connection.sql, note, [name, position, message])))
    .map(() => "failed");
}
