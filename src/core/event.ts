import type { GenericSchema, InferInput, InferOutput } from "valibot";

/** Facts about an event that are not part of it, such as who caused it. Plain JSON. */
export type Metadata = Readonly<Record<string, unknown>>;

/** What names an event without showing its payload. Errors and notices carry this. */
export interface EventRef {
  /** The event's UUID. */
  readonly id: string;
  /** Its place in the whole log. Positions only grow, and may have gaps. */
  readonly position: number;
  /** The stream that it belongs to. */
  readonly stream: string;
  /** Its place in that stream, counting from 1. */
  readonly version: number;
  /** Its type name. */
  readonly type: string;
}

/** A committed event. Without type arguments, its `data` is parsed JSON that no schema has seen. */
export interface Envelope<Type extends string = string, Data = unknown> extends EventRef {
  /** Its type name. */
  readonly type: Type;
  /** Its payload. */
  readonly data: Data;
  /** Its metadata; empty when it was appended with none. */
  readonly metadata: Metadata;
  /** When the database stored it. Order by `position`, never by this. */
  readonly recordedAt: Date;
}

/**
 * An event as a source hands it over. The payload stays text, so that every attempt parses a copy
 * that no earlier attempt can have changed.
 */
export interface StoredEvent extends EventRef {
  /** The payload as JSON text, or `null` when what is stored is not text at all. */
  readonly data: string | null;
  /** The metadata as JSON text, or `null` when there is none. */
  readonly metadata: string | null;
  /** Milliseconds since 1970. */
  readonly recordedAt: number;
}

/** The schema of a type that has older stored shapes. */
export interface Upcasting {
  /** The current shape. */
  readonly schema: GenericSchema;
  /** Gives the `data` of any stored shape, the current one included, in the current shape. */
  readonly upcast: (envelope: Envelope) => unknown;
}

/** Event type names, each with the valibot schema of its `data`. */
export type EventSchemas = Readonly<Record<string, GenericSchema | Upcasting>>;

/**
 * The valibot schema in one entry of {@link EventSchemas}.
 *
 * @internal
 */
export type SchemaOf<Entry> = Entry extends GenericSchema ? Entry
  : Entry extends { readonly schema: infer Schema extends GenericSchema } ? Schema
  : never;

/** The union of decoded events that readers get. Narrowing `type` narrows `data`. */
export type EventOf<Schemas extends EventSchemas> = {
  [Type in keyof Schemas & string]: Envelope<Type, InferOutput<SchemaOf<Schemas[Type]>>>;
}[keyof Schemas & string];

/** The union of events that `append` takes. An absent `id` is generated. */
export type NewEvent<Schemas extends EventSchemas = EventSchemas> = {
  [Type in keyof Schemas & string]: {
    readonly type: Type;
    readonly data: InferInput<SchemaOf<Schemas[Type]>>;
    readonly metadata?: Metadata;
    readonly id?: string;
  };
}[keyof Schemas & string];

/** Drops the payload. */
export function refOf({ id, position, stream, version, type }: EventRef): EventRef {
  return { id, position, stream, version, type };
}
