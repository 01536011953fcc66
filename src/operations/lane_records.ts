import type { Result } from "neverthrow";
import type { DatabaseError } from "../core/errors.ts";
import type { LaneRecord, LaneRecords } from "../core/lane_record.ts";
import { ask } from "../postgres/ask.ts";
import { evictSilent } from "../postgres/evict_silent.ts";
import { identifier, query } from "../postgres/query.ts";
import type { Destination } from "../projection/destination.ts";

/** What one look at a destination shows. */
export interface Survey {
  readonly records: LaneRecords;
  /** The living supervisors that share lanes, each with its projectors. */
  readonly members: Readonly<Record<string, readonly string[]>>;
}

/** How long a look that is about to be repeated may take. */
export const LOOK_DEADLINE_MS = 5000;

/**
 * Reads the lanes of all projectors in one statement, which writes nothing and takes no transaction
 * id. A supervisor names those it `watches`, and also ends their holders that froze in mid-pipeline.
 */
export async function laneRecords(
  { sql, schema: schemaName }: Destination,
  watches?: readonly string[],
): Promise<Result<Survey, DatabaseError>> {
  const schema = identifier(schemaName);
  const evicted = watches === undefined ? "null" : `(${evictSilent("l.pid", "l.timeout_ms")})`;
  const text = `select (
      select json_agg(json_build_object(
        'projector', projector, 'lane', lane, 'led', coalesce(l.led, false), 'pid', l.pid,
        'term', l.term, 'halt', l.halt, 'evicted', case when l.pid is not null then ${evicted} end,
        'progress', case when p.generation is not null then json_build_object(
          'position', p.position, 'eventId', p.event_id, 'generation', p.generation,
          'identity', json_build_object(
            'sourceId', p.source_id, 'storeId', p.store_id, 'selectionId', p.selection_id,
            'filter', p.filter, 'revision', p.revision, 'lanes', p.lanes, 'laneKey', p.lane_key))
        end) order by lane)
      from ${schema}.progress p full join ${schema}.leadership l using (projector, lane)
      where $1::json is null or projector in (select json_array_elements_text($1::json))
    ) as lanes, (
      select json_object_agg(member, projectors) from ${schema}.members
      where expires_at > clock_timestamp()
    ) as members`;
  const pending = query(sql, text, [watches === undefined ? null : JSON.stringify(watches)]);
  const rows = await ask("see who leads the projectors", pending, LOOK_DEADLINE_MS);
  return rows.map(([{ lanes, members }]) => {
    const records = new Map<string, LaneRecord[]>();
    for (const lane of JSON.parse(lanes ?? "[]") as (LaneRecord & { projector: string })[]) {
      records.set(lane.projector, [...records.get(lane.projector) ?? [], lane]);
    }
    return { records, members: JSON.parse(members ?? "{}") };
  });
}
