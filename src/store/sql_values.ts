import type { StoredEvent } from "../core/event.ts";
import { globToRegex, parseGlob } from "../core/glob.ts";
import type { Filter } from "../core/selection.ts";
import type { Parameter } from "../postgres/query.ts";

/** The SQL type `event_row`, as text. A row that only marks a place has no type. */
export type EventRow = [
  position: string,
  id: string,
  stream: string,
  version: string,
  type: string | null,
  data: string | null,
  metadata: string | null,
  recordedMs: string,
  count: string,
];

/** The event in a row. */
export function eventIn(row: EventRow): StoredEvent & { readonly count: number } {
  return {
    position: Number(row[0]),
    id: row[1],
    stream: row[2],
    version: Number(row[3]),
    type: row[4] as string,
    data: row[5],
    metadata: row[6],
    recordedAt: Number(row[7]),
    count: Number(row[8]),
  };
}

/** Strings as a `text[]` parameter. */
export function textArray(items: readonly string[]): string {
  return `{${items.map((item) => `"${item.replace(/["\\]/g, "\\$&")}"`).join()}}`;
}

/** A checked filter as the parameters types, prefix and regex. */
export function filterParameters({ types, streams }: Filter): Parameter[] {
  const glob = streams?.pattern === undefined ? undefined : parseGlob(streams.pattern);
  return [
    types === undefined ? null : textArray(types),
    streams?.prefix ?? null,
    glob?.map(globToRegex).unwrapOr(null) ?? null,
  ];
}
