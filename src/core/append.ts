import { quote } from "./describe.ts";
import type { AccessError, CommitIndeterminate, ErrorOf } from "./errors.ts";
import type { EventSchemas, NewEvent } from "./event.ts";

/** The version that a stream must be at: a number (0 is a new stream), above 0, or any. */
export type Expectation = number | "exists" | "any";

/** Events for one stream. With none, the stream's version is only checked. */
export interface Write<Schemas extends EventSchemas = EventSchemas> {
  /** The stream's name. */
  readonly stream: string;
  /** The version that it must be at, after any earlier writes to it in the same append. */
  readonly expect: Expectation;
  /** The events, in order. */
  readonly events: readonly NewEvent<Schemas>[];
}

/** What an append stored. */
export interface Appended {
  /** The position of its last event, or 0 when it had none. */
  readonly position: number;
  /** The version of each stream that it named, just after it. */
  readonly versions: Readonly<Record<string, number>>;
  /** The id of each event, in order. */
  readonly ids: readonly string[];
}

/** A stream is not at the expected version. Nothing was stored. */
export interface VersionConflict extends ErrorOf<"VersionConflict"> {
  /** The first such stream. */
  readonly stream: string;
  /** What the write expected. */
  readonly expected: Expectation;
  /** The stream's version, which is 0 when it has no events. */
  readonly actual: number;
}

/** An event breaks its schema or a limit, or would not survive as JSON. Nothing was stored. */
export interface InvalidEvent extends ErrorOf<"InvalidEvent"> {
  /** The stream that it was meant for. */
  readonly stream: string;
  /** Where in that write the fault is, such as `events[0].data.price`. */
  readonly path: string;
}

/** An id belongs to a stored event, and this is not a repeat of its append. Nothing was stored. */
export interface EventIdReused extends ErrorOf<"EventIdReused"> {
  /** The id. */
  readonly id: string;
}

/** Another transaction held a stream for longer than `lockTimeoutMs`. Nothing was stored. */
export interface StreamLocked extends ErrorOf<"StreamLocked"> {
  /** The streams of the append, at least one of which was held. */
  readonly streams: readonly string[];
}

/** The caller's transaction lost to a concurrent one, or deadlocked. Run all of it again. */
export type SerializationFailure = ErrorOf<"SerializationFailure">;

/** No answer came: all of the append is stored, or none of it. */
export interface AppendIndeterminate<Schemas extends EventSchemas = EventSchemas>
  extends CommitIndeterminate {
  /** The writes, with every id filled in. Appending them again is safe, and settles it. */
  readonly writes: readonly Write<Schemas>[];
}

/** What an append can fail with. */
export type AppendError<Schemas extends EventSchemas = EventSchemas> =
  | AccessError
  | AppendIndeterminate<Schemas>
  | EventIdReused
  | InvalidEvent
  | SerializationFailure
  | StreamLocked
  | VersionConflict;

/** Builds a {@link VersionConflict}. */
export function versionConflict(
  stream: string,
  expected: Expectation,
  actual: number,
): VersionConflict {
  const wanted = expected === "exists" ? "to exist" : `at version ${expected}`;
  const found = actual === 0 ? "has no events" : `is at version ${actual}`;
  const message = `Stream ${quote(stream)} was expected ${wanted}, but ${found}. Read it again, ` +
    "then decide again.";
  return { kind: "VersionConflict", message, stream, expected, actual };
}

/** Builds an {@link EventIdReused}. */
export function eventIdReused(id: string): EventIdReused {
  const message = `Event id ${id} was used for another append. Repeat that append with the same ` +
    "streams, types, data and ids, or give this event a new id.";
  return { kind: "EventIdReused", message, id };
}

/** Builds a {@link StreamLocked}. */
export function streamLocked(streams: readonly string[], waitedMs: number): StreamLocked {
  const which = streams.length === 1
    ? `Stream ${quote(streams[0])}`
    : `One of ${streams.length} streams, starting with ${quote(streams[0])},`;
  const message = `${which} was held by another transaction for over ${waitedMs} ms. If that ` +
    "transaction is yours, pass it to append as { tx }. Otherwise try again once it has ended.";
  return { kind: "StreamLocked", message, streams };
}

/** Builds a {@link SerializationFailure}. */
export function serializationFailure(cause: unknown): SerializationFailure {
  const message = "The transaction clashed with a concurrent one, and cannot commit. Run the " +
    "whole transaction again.";
  return { kind: "SerializationFailure", message, cause };
}
