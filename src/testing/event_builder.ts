import type { InferInput } from "valibot";
import type { EventSchemas, Metadata, SchemaOf } from "../core/event.ts";

/** What a test may say of an event besides its type and data. */
export interface EventFacts {
  /** Default: `"stream-1"`, or for a projector with a prefix, that prefix and `"1"`. */
  readonly stream?: string;
  /** Default: none. */
  readonly metadata?: Metadata;
  /** Default: a UUID that counts up. */
  readonly id?: string;
  /** Default: the start of 2000 in UTC, and a second later for each event. */
  readonly recordedAt?: Date;
}

/** An event for a test. Write one by hand for an old stored shape, or one that must not decode. */
export interface TestEvent<Type extends string = string, Data = unknown> extends EventFacts {
  /** Its type name. */
  readonly type: Type;
  /** Its payload, as `append` would take it. */
  readonly data: Data;
}

/** Builds an event. A misspelt type or a wrong payload does not compile. */
export type EventBuilder<Schemas extends EventSchemas> = <Type extends keyof Schemas & string>(
  type: Type,
  data: InferInput<SchemaOf<Schemas[Type]>>,
  facts?: EventFacts,
) => TestEvent<Type, InferInput<SchemaOf<Schemas[Type]>>>;

/** Gives a builder for these event types. `defaults` go into every event that it builds. */
export function eventBuilder<Schemas extends EventSchemas>(
  events: Schemas,
  defaults: Omit<EventFacts, "id"> = {},
): EventBuilder<Schemas> {
  return (type, data, facts) => {
    // Selection would drop it without a word, and a test that expects nothing would pass.
    if (!Object.hasOwn(events, type)) throw new TypeError(`"${type}" is not a type in events.`);
    return { type, data, ...defaults, ...facts };
  };
}
