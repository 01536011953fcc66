import { addReplay, type Replay } from "../core/replay.ts";
import type { Source } from "../core/source.ts";
import { identifier, query, type Queryable } from "../postgres/query.ts";
import type { ProgressRow } from "./progress_rows.ts";

/** Stores how far these lanes had got, so that `replaying` is right when they start again. */
export async function recordReplay(
  sql: Queryable,
  schema: string,
  rows: readonly ProgressRow[],
  rewound: boolean,
): Promise<void> {
  if (rows.every(({ cursor }) => cursor.position === 0)) return;
  const [{ projector, identity: { storeId, laneKey }, replays }] = rows;
  const replay: Replay = {
    storeId,
    laneKey,
    positions: rows.map(({ cursor }) => cursor.position),
    recordedBy: rewound ? Math.max(...rows.map(({ updatedAt }) => updatedAt)) : undefined,
  };
  await query(
    sql,
    `insert into ${identifier(schema)}.replays values ($1, $2::json)
     on conflict (projector) do update set replays = excluded.replays`,
    [projector, JSON.stringify(addReplay(replays, replay))],
  );
}

/** Whether the source fails to bear out a lane's cursor. One that cannot be reached fails to. */
export async function mayBeRewound(source: Source, rows: readonly ProgressRow[]): Promise<boolean> {
  const horizon = await source.horizon();
  if (horizon.isErr()) return true;
  const pages = await Promise.all(
    rows.map(({ cursor }) =>
      source.read({ after: cursor, horizon: horizon.value, filter: {}, maxEvents: 1, maxBytes: 1 })
    ),
  );
  return pages.some((page) => page.isErr());
}
