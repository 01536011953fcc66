import { integerProblem, nameProblem, type Problem } from "./checks.ts";
import { quote } from "./describe.ts";

/** Which column holds each part of an event. Names are exact, and take no quotes. */
export interface LayoutColumns {
  /** The event's id. It need not be unique. Default: the row's key, as text. */
  readonly id?: string;
  /** The stream's name. */
  readonly stream: string;
  /** The event's place in its stream, as an integer. */
  readonly version: string;
  /** The type name. */
  readonly type: string;
  /** The payload: `json`, `jsonb`, or JSON in `text` or `bytea`. */
  readonly data: string;
  /** A JSON object, stored like `data`. */
  readonly metadata?: string;
  /** When it was stored. A `timestamp` is read as UTC. Default: when the row was numbered. */
  readonly recordedAt?: string;
  /** A number or a time that orders the existing rows. Default: by stream, version and id. */
  readonly order?: string;
}

/** Where an existing table keeps its events. */
export interface Layout {
  /** The table, as SQL names it. */
  readonly table: string;
  /** Its columns. */
  readonly columns: LayoutColumns;
  /** The stored version of a stream's first event. Readers always get 1 for it. Default 1. */
  readonly firstVersion?: 0 | 1;
}

/** The table of EventCore's PostgreSQL store. It has no global order. */
export const eventcoreLayout: Layout = {
  table: "eventcore_events",
  columns: {
    id: "event_id",
    stream: "stream_id",
    version: "stream_version",
    type: "event_type",
    data: "event_data",
    metadata: "metadata",
    recordedAt: "created_at",
  },
};

/** The table of terraskye/eventsourcing's PostgreSQL store, ordered by its `id`. */
export const terraskyeLayout: Layout = {
  table: "events",
  columns: {
    id: "event_id",
    stream: "stream_id",
    version: "stream_position",
    type: "event_type",
    data: "payload",
    metadata: "metadata",
    recordedAt: "occurred_at",
    order: "id",
  },
};

/** A part of an event that a column can hold. */
export type Part = keyof LayoutColumns;

const REQUIRED: readonly Part[] = ["stream", "version", "type", "data"];

/** Every part, in one fixed order. */
export const PARTS: readonly Part[] = [...REQUIRED, "id", "metadata", "recordedAt", "order"];

/** Checks a layout's shape. Whether it fits its table is for `fitLayout` to say. */
export function layoutProblem(layout: Layout): Problem {
  if (typeof layout?.columns !== "object" || layout.columns === null) {
    return "layout must be { table, columns }, such as eventcoreLayout or terraskyeLayout.";
  }
  const { table, columns, firstVersion } = layout;
  const unknown = Object.keys(columns).find((part) => !PARTS.includes(part as Part));
  if (unknown !== undefined) {
    return `layout.columns has ${quote(unknown)}, which is none of ${PARTS.join(", ")}.`;
  }
  return nameProblem("layout.table", table) ??
    integerProblem("layout.firstVersion", firstVersion, 0, 1) ??
    PARTS.filter((part) => REQUIRED.includes(part) || columns[part] !== undefined)
      .map((part) => nameProblem(`layout.columns.${part}`, columns[part]))
      .find((problem) => problem !== undefined);
}

/** A checked layout as JSON. Layouts that mean the same give the same text. */
export function layoutText({ table, columns, firstVersion = 1 }: Layout): string {
  const ordered = Object.fromEntries(PARTS.map((part) => [part, columns[part]]));
  return JSON.stringify({ table, columns: ordered, firstVersion });
}

/** Names the first way in which a layout differs from the one that a schema was adopted with. */
export function layoutChange(schema: string, storedText: string, given: Layout): Problem {
  const entries = (text: string): Record<string, unknown> => {
    const { columns, ...rest } = JSON.parse(text);
    return { ...rest, ...Object.fromEntries(PARTS.map((p) => [`columns.${p}`, columns[p]])) };
  };
  const [stored, wanted] = [entries(storedText), entries(layoutText(given))];
  const name = Object.keys(stored).find((name) => stored[name] !== wanted[name]);
  if (name === undefined) return;
  return `Schema ${quote(schema)} was adopted with layout.${name} ${quote(stored[name])}, not ` +
    `${quote(wanted[name])}. Use that layout, another schema, or remove() the adoption first.`;
}
