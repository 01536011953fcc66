import type { Progress } from "../core/progress.ts";
import { identifier, query, type Queryable } from "../postgres/query.ts";

/** Progress as stored, with when it last moved, in milliseconds since 1970. */
export type ProgressRow = Progress & { readonly updatedAt: number };

/** Reads the progress of each of a projector's lanes, in order. `lock` holds their runners off. */
export async function progressRows(
  sql: Queryable,
  schema: string,
  projector: string,
  lock?: "for update",
): Promise<ProgressRow[]> {
  const rows = await query<Record<string, string>>(
    sql,
    `select p.lane, p.generation, p.source_id, p.store_id, p.selection_id, p.filter, p.revision,
       p.lanes, p.lane_key, p.position, p.event_id, p.event_count, p.epoch,
       extract(epoch from p.updated_at) * 1000 as updated_at,
       (select r.replays from ${identifier(schema)}.replays r where r.projector = $1) as replays
     from ${identifier(schema)}.progress p where p.projector = $1 order by p.lane ${lock ?? ""}`,
    [projector],
  );
  return rows.map((row) => ({
    projector,
    lane: Number(row.lane),
    generation: row.generation,
    identity: {
      sourceId: row.source_id,
      storeId: row.store_id,
      selectionId: row.selection_id,
      filter: row.filter,
      revision: Number(row.revision),
      lanes: Number(row.lanes),
      laneKey: row.lane_key,
    },
    cursor: {
      position: Number(row.position),
      eventId: row.event_id,
      count: Number(row.event_count),
      epoch: row.epoch,
    },
    replays: JSON.parse(row.replays ?? "[]"),
    updatedAt: Number(row.updated_at),
  }));
}
