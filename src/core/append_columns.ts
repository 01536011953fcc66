import { err, ok, type Result } from "neverthrow";
import {
  type Appended,
  type EventIdReused,
  eventIdReused,
  type VersionConflict,
  versionConflict,
} from "./append.ts";
import type { CheckedAppend } from "./check_writes.ts";

/** Appends as the arguments of the SQL function `append_columns`, which describes them. */
export interface Columns {
  readonly streams: string[];
  readonly expects: number[];
  readonly earlier: number[];
  readonly writes: number[];
  readonly steps: number[];
  readonly ids: string[];
  readonly types: string[];
  readonly payloads: string[];
  /** Empty where an event has none. */
  readonly metadatas: string[];
}

/** What that function gave. */
export interface Reply {
  readonly outcome: string;
  readonly versions: readonly number[];
  readonly drawn: readonly number[];
  readonly refused: readonly number[];
}

/** Lays appends out as columns. */
export function columnsOf(appends: readonly CheckedAppend[]): Columns {
  const columns: Columns = {
    streams: [],
    expects: [],
    earlier: [],
    writes: [],
    steps: [],
    ids: [],
    types: [],
    payloads: [],
    metadatas: [],
  };
  const added = new Map<string, number>();
  for (const { writes } of appends) {
    for (const { stream, expect, events } of writes) {
      let step = added.get(stream) ?? 0;
      const write = columns.streams.push(stream);
      columns.expects.push(expect === "any" ? -1 : expect === "exists" ? -2 : expect);
      columns.earlier.push(step);
      for (const { id, type, data, metadata } of events) {
        columns.writes.push(write);
        columns.steps.push(++step);
        columns.ids.push(id);
        columns.types.push(type);
        columns.payloads.push(data);
        columns.metadatas.push(metadata ?? "");
      }
      added.set(stream, step);
    }
  }
  return columns;
}

/** Gives each append its part of the reply. */
export function resultsOf(
  appends: readonly CheckedAppend[],
  columns: Columns,
  reply: Reply,
): Result<Appended, VersionConflict | EventIdReused>[] {
  if (reply.outcome === "reused") {
    return appends.map(() => err(eventIdReused(columns.ids[reply.refused[0] - 1])));
  }
  const refused = new Set(reply.refused);
  let write = 0;
  let stored = 0;
  return appends.map(({ writes, ids }) => {
    const versions: [string, number][] = [];
    let conflict: VersionConflict | undefined;
    for (const { stream, expect, events } of writes) {
      const before = reply.versions[write] + columns.earlier[write];
      if (refused.has(++write)) conflict ??= versionConflict(stream, expect, before);
      versions.push([stream, before + events.length]);
    }
    if (conflict !== undefined) return err(conflict);
    const position = ids.length === 0 ? 0 : reply.drawn[(stored += ids.length) - 1];
    return ok({ position, versions: Object.fromEntries(versions), ids });
  });
}

/**
 * Whether an append can share a statement with the one before it on the same stream. It is laid
 * out as if that one were stored, so that one must be unable to conflict.
 */
export function canFollow(previous: CheckedAppend): boolean {
  return previous.writes[0].expect === "any";
}
