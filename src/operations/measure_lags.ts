import type { Result } from "neverthrow";
import type { DatabaseError } from "../core/errors.ts";
import type { Measure } from "../core/status.ts";
import { ask } from "../postgres/ask.ts";
import type { EventLog } from "../postgres/event_log.ts";
import { identifier, query } from "../postgres/query.ts";

const COUNTED_EVENTS = 100_000;

/**
 * Measures the lag at many positions in one statement. It walks only the newest events, once for
 * all, and takes every position below them for an event, so a longer log costs no more.
 */
export async function measureLags(
  { sql, schema }: EventLog,
  positions: readonly number[],
): Promise<Result<Map<number, Measure>, DatabaseError>> {
  const events = `${identifier(schema)}.events`;
  const marks = [...new Set(positions)].sort((a, b) => a - b);
  // The walk is cut short by a limit: with stale statistics, a condition could make it a sort.
  const pending = query(
    sql,
    `with buckets as materialized (
       select width_bucket(e.position - 1, (select $1::bigint[])) as mark, count(*) as events,
         min(e.position) as lowest
       from (
         select * from (
            select e.position::bigint from ${events} e
            order by e.position desc limit ${COUNTED_EVENTS}) newest
         limit greatest(0, (select max(position) from ${events}) - $2::bigint)
       ) e group by 1
     )
     select m.position,
       (select coalesce(sum(events) filter (where mark >= m.mark), 0) +
          case when sum(events) = ${COUNTED_EVENTS} and next.position < min(lowest)
            then min(lowest) - next.position else 0 end
        from buckets) as events,
       greatest(0, round(extract(epoch from clock_timestamp() - next.recorded_at), 3)) as seconds,
       (select e.id::text from ${events} e where e.position = m.position) as event_id
     from unnest($1::bigint[]) with ordinality m(position, mark)
     left join lateral (
       select e.position, e.recorded_at from ${events} e
       where e.position > m.position order by e.position limit 1
     ) next on true`,
    [`{${marks}}`, marks[0] ?? Number.MAX_SAFE_INTEGER],
  );
  return (await ask("measure lag", pending)).map((rows) =>
    new Map(rows.map((row) => [Number(row.position), {
      lag: { events: Number(row.events), seconds: Number(row.seconds) },
      eventId: row.event_id,
    }]))
  );
}
