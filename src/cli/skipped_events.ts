import type { Result } from "neverthrow";
import type { WhichLetters } from "../core/dead_letter.ts";
import type { DatabaseError } from "../core/errors.ts";
import { rebuiltProjector } from "../core/rebuild_name.ts";
import { PAGE_BYTES } from "../core/source.ts";
import { chosen, EVENT_COLUMNS, type LetterRow } from "../operations/dead_letters.ts";
import { ask } from "../postgres/ask.ts";
import { identifier, query } from "../postgres/query.ts";
import type { Destination } from "../projection/destination.ts";

/** Counts the skipped events of each projector that has any, in name order. */
export async function countSkipped(
  { sql, schema }: Destination,
  which: WhichLetters = "all",
): Promise<Result<Map<string, number>, DatabaseError>> {
  const text = `select projector, count(*) as events from ${identifier(schema)}.dead_letters
    where $1::bigint[] is null or position = any($1::bigint[]) group by 1 order by 1`;
  const rows = await ask("count skipped events", query<LetterRow>(sql, text, [chosen(which)]));
  return rows.map((all) =>
    new Map(
      all.filter(({ projector }) => rebuiltProjector(projector) === undefined)
        .map(({ projector, events }) => [projector, Number(events)]),
    )
  );
}

/** Gives a page of skipped events as stored. `listDeadLetters` would parse them, and lose digits. */
export function readSkipped(
  { sql, schema }: Destination,
  projector: string,
  after: number,
): Promise<Result<LetterRow[], DatabaseError>> {
  const text = `select ${EVENT_COLUMNS}, error, attempts,
      round(extract(epoch from skipped_at) * 1000) as skipped_ms
    from (
      select *, sum(octet_length(data)) over (order by position) - octet_length(data) as before
      from ${identifier(schema)}.dead_letters where projector = $1 and position > $2::bigint
      order by position limit 1000
    ) page where coalesce(before, 0) < ${PAGE_BYTES} order by position`;
  return ask("list skipped events", query<LetterRow>(sql, text, [projector, after]));
}
