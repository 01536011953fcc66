import { err, Result } from "neverthrow";
import { check, integerProblem, type Problem } from "../core/checks.ts";
import { type DeadLetter, type WhichLetters, whichProblem } from "../core/dead_letter.ts";
import { decodeEvent } from "../core/decode_event.ts";
import type { AccessError, DecodeError } from "../core/errors.ts";
import type { Envelope, StoredEvent } from "../core/event.ts";
import {
  nameOf,
  positionProblem,
  projectorNameProblem,
  type ProjectorOrName,
} from "../core/operation_checks.ts";
import { PAGE_BYTES } from "../core/source.ts";
import { ask } from "../postgres/ask.ts";
import { identifier, query } from "../postgres/query.ts";
import type { Destination } from "../projection/destination.ts";

/** Which page of dead letters to give. */
export interface DeadLetterQuery {
  /** Start just after this position. Default 0. */
  readonly after?: number;
  /** The most letters, up to 1,000. Default 100. A page also ends at about 2 MiB of payloads. */
  readonly limit?: number;
}

/** Dead letters in position order. */
export interface DeadLetterPage {
  /** The letters. */
  readonly letters: readonly DeadLetter[];
  /** The `after` of the next page, or `null` when this is the last. */
  readonly next: number | null;
}

/** A row of `dead_letters`, as {@link EVENT_COLUMNS} gives it. */
export type LetterRow = Record<string, string>;

/** The select list for {@link storedEventOf}. */
export const EVENT_COLUMNS = `position, event_id, stream, version, type, data, metadata,
  round(extract(epoch from recorded_at) * 1000) as recorded_ms`;

/** The condition that picks the letters of projector `$1` that {@link chosen} gives as `$2`. */
export const CHOSEN = "projector = $1 and ($2::bigint[] is null or position = any($2::bigint[]))";

const AS_STORED = { events: {}, decode: (envelope: Envelope): Envelope => envelope };

/** The parameter for {@link CHOSEN}. */
export function chosen(which: WhichLetters): string | null {
  return which === "all" ? null : `{${which}}`;
}

/** The event in a letter. */
export function storedEventOf(row: LetterRow): StoredEvent {
  const { event_id: id, stream, type, data, metadata } = row;
  const [position, version, recordedAt] = [row.position, row.version, row.recorded_ms].map(Number);
  return { id, position, stream, version, type, data, metadata, recordedAt };
}

/** Gives a page of a projector's dead letters. */
export async function listDeadLetters(
  destination: Destination,
  projector: ProjectorOrName,
  options?: DeadLetterQuery,
): Promise<Result<DeadLetterPage, AccessError | DecodeError>> {
  const { after = 0, limit = 100 } = options ?? {};
  const problem = positionProblem("after", after) ?? integerProblem("limit", limit, 1, 1000);
  const usable = await checkCall(destination, projector, problem);
  if (usable.isErr()) return err(usable.error);
  const pending = query<LetterRow>(
    destination.sql,
    `select ${EVENT_COLUMNS}, error, attempts, more,
       round(extract(epoch from skipped_at) * 1000) as skipped_ms
     from (
       select *, lead(position) over earlier is not null as more,
         sum(coalesce(octet_length(data), 0) + coalesce(octet_length(metadata), 0))
           over earlier as bytes_before
       from ${identifier(destination.schema)}.dead_letters
       where projector = $1 and position > $2::bigint
       window earlier as (order by position rows between unbounded preceding and 1 preceding)
       order by position limit $3::int
     ) page
     where coalesce(bytes_before, 0) < ${PAGE_BYTES} order by position`,
    [nameOf(projector), after, limit],
  );
  return (await ask("list dead letters", pending)).andThen((rows) => {
    const last = rows.at(-1);
    const next = last?.more === "t" ? Number(last.position) : null;
    return Result.combine(rows.map(letterOf)).map((letters) => ({ letters, next }));
  });
}

/** Deletes dead letters, and gives how many there were. */
export async function discardDeadLetters(
  destination: Destination,
  projector: ProjectorOrName,
  which: WhichLetters,
): Promise<Result<number, AccessError>> {
  const usable = await checkCall(destination, projector, whichProblem(which));
  if (usable.isErr()) return err(usable.error);
  const text = `delete from ${identifier(destination.schema)}.dead_letters where ${CHOSEN}`;
  const pending = query(destination.sql, text, [nameOf(projector), chosen(which)]);
  return (await ask("discard dead letters", pending)).map(({ count }) => count);
}

async function checkCall(
  destination: Destination,
  projector: ProjectorOrName,
  problem: Problem,
): Promise<Result<void, AccessError>> {
  const valid = check(projectorNameProblem(nameOf(projector)), problem);
  return valid.isErr() ? valid : await destination.ready();
}

function letterOf(row: LetterRow): Result<DeadLetter, DecodeError> {
  return decodeEvent(AS_STORED, storedEventOf(row)).map((event) => ({
    event,
    error: row.error,
    attempts: Number(row.attempts),
    skippedAt: new Date(Number(row.skipped_ms)),
  }));
}
