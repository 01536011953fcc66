import { err, ok, type Result } from "neverthrow";
import type { Expectation, InvalidEvent, Write } from "./append.ts";
import { nameProblem, type Problem } from "./checks.ts";
import { decodeData } from "./decode_event.ts";
import { printable, quote } from "./describe.ts";
import { configuration, type ConfigurationError } from "./errors.ts";
import type { Envelope, EventSchemas, Metadata, NewEvent } from "./event.ts";
import { isPlainObject, type Json, MAX_EVENT_BYTES, toJson, TOO_LARGE } from "./to_json.ts";

/** The most events, and the most writes, in one append. */
const MAX_APPEND_EVENTS = 100_000;

/** The most bytes of JSON in one append. */
const MAX_APPEND_BYTES = 64 * 1024 * 1024;

/** An event that is ready to send. Nothing that the caller does to the original can change it. */
export interface CheckedEvent {
  readonly id: string;
  readonly type: string;
  readonly data: string;
  readonly metadata: string | undefined;
}

/** A write that is ready to send. */
export interface CheckedWrite {
  readonly stream: string;
  readonly expect: Expectation;
  readonly events: readonly CheckedEvent[];
}

/** An append that is ready to send. */
export interface CheckedAppend {
  readonly writes: readonly CheckedWrite[];
  readonly ids: readonly string[];
  readonly bytes: number;
  /** Whether the caller chose any id, which may then be stored already. */
  readonly oldIds: boolean;
}

/** What checking needs from outside. */
export interface WriteContext {
  readonly events: EventSchemas | undefined;
  /** Metadata to put beneath each event's own. */
  readonly stamp: Metadata | undefined;
  /** Milliseconds since 1970. */
  readonly now: number;
  newId(): string;
  /** The length of text in UTF-8. */
  byteLength(text: string): number;
}

interface Fault {
  readonly path: string;
  readonly reason: string;
  readonly cause?: unknown;
}

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const LIMIT = "is past the 100,000 events and 64 MiB that an append may have";

/** Checks an append. Whatever passes, a reader with the same schemas can decode. */
export function checkWrites(
  given: Write | readonly Write[],
  context: WriteContext,
): Result<CheckedAppend, ConfigurationError | InvalidEvent> {
  const all: readonly Write[] = Array.isArray(given) ? given : [given];
  if (all.length > MAX_APPEND_EVENTS) {
    return err(configuration("An append may have at most 100,000 writes."));
  }
  const writes: CheckedWrite[] = [];
  const ids: string[] = [];
  let chosen: Set<string> | undefined;
  let bytes = 0;
  for (const write of all) {
    const problem = writeProblem(write);
    if (problem !== undefined) return err(configuration(problem));
    const { stream, expect } = write;
    const events: CheckedEvent[] = [];
    const refuse = (fault: Fault, index = events.length): Result<never, InvalidEvent> =>
      err(invalidEvent(stream, index, fault));
    const room = MAX_APPEND_EVENTS - ids.length;
    if (write.events.length > room) return refuse({ path: "", reason: LIMIT }, room);
    for (const event of write.events) {
      const checked = checkEvent(stream, event, context);
      if (checked.isErr()) return refuse(checked.error);
      const { id, data, metadata = "" } = checked.value;
      const size = context.byteLength(data) + context.byteLength(metadata);
      if (size > MAX_EVENT_BYTES) return refuse({ path: "", reason: TOO_LARGE });
      if ((bytes += size) > MAX_APPEND_BYTES) return refuse({ path: "", reason: LIMIT });
      if (event.id !== undefined) {
        if (chosen?.has(id)) return refuse({ path: ".id", reason: "is in this append twice" });
        (chosen ??= new Set()).add(id);
      }
      ids.push(id);
      events.push(checked.value);
    }
    writes.push({ stream, expect, events });
  }
  return ok({ writes, ids, bytes, oldIds: chosen !== undefined });
}

/** The writes that would send the same append again. */
export function writesOf({ writes }: CheckedAppend): Write[] {
  return writes.map((write) => ({
    ...write,
    events: write.events.map(({ id, type, data, metadata }) => ({
      id,
      type,
      data: JSON.parse(data),
      ...metadata !== undefined && { metadata: JSON.parse(metadata) },
    })),
  }));
}

function writeProblem(write: Write): Problem {
  if (typeof write !== "object" || write === null) {
    return "append takes { stream, expect, events }, or an array of them.";
  }
  const { stream, expect, events } = write;
  const problem = nameProblem("A stream name", stream);
  if (problem !== undefined) return problem;
  if (expect !== "any" && expect !== "exists" && !(Number.isSafeInteger(expect) && expect >= 0)) {
    return `expect for stream ${quote(stream)} must be a version (0 for a new stream), "exists" ` +
      `or "any", not ${quote(expect)}.`;
  }
  if (!Array.isArray(events)) return `events for stream ${quote(stream)} must be an array.`;
}

function checkEvent(
  stream: string,
  event: NewEvent,
  context: WriteContext,
): Result<CheckedEvent, Fault> {
  if (typeof event !== "object" || event === null) {
    return err({ path: "", reason: "must be { type, data }" });
  }
  const { type, id } = event;
  const problem = nameProblem("", type);
  if (problem !== undefined) return err({ path: ".type", reason: problem.slice(1, -1) });
  if (id !== undefined && !(typeof id === "string" && UUID.test(id))) {
    return err({ path: ".id", reason: "must be a UUID" });
  }
  const data = toJson(event.data);
  if (data.isErr()) return err({ ...data.error, path: `.data${data.error.path}` });
  const metadata = metadataText(event.metadata, context.stamp);
  if (metadata.isErr()) return err({ ...metadata.error, path: `.metadata${metadata.error.path}` });
  const checked = {
    id: id?.toLowerCase() ?? context.newId(),
    type,
    data: data.value.text,
    metadata: metadata.value,
  };
  const misfit = misfitOf(stream, checked, event.data, data.value, context);
  return misfit === undefined ? ok(checked) : err(misfit);
}

function metadataText(own: unknown, stamp?: Metadata): Result<string | undefined, Fault> {
  if (own !== undefined && !isPlainObject(own)) {
    return err({ path: "", reason: "must be a plain object" });
  }
  const metadata = stamp === undefined ? own : { ...stamp, ...own };
  return metadata === undefined ? ok(undefined) : toJson(metadata).map(({ text }) => text);
}

function misfitOf(
  stream: string,
  { id, type, metadata }: CheckedEvent,
  original: unknown,
  { text, trimmed }: Json,
  { events, now }: WriteContext,
): Fault | undefined {
  if (events === undefined) return;
  if (!Object.hasOwn(events, type)) {
    return { path: ".type", reason: `is ${quote(type)}, which is not in the store's events` };
  }
  const entry = events[type];
  const upcasts = "upcast" in entry;
  const data = trimmed ? JSON.parse(text) : original;
  let fits = decodeData(upcasts ? { [type]: entry.schema } : events, { type, data } as Envelope);
  if (fits.isOk() && upcasts) {
    // Readers upcast new events too. Its place is not known yet, only that it comes last.
    fits = decodeData(events, {
      id,
      position: Number.MAX_SAFE_INTEGER,
      stream,
      version: Number.MAX_SAFE_INTEGER,
      type,
      data: JSON.parse(text),
      metadata: JSON.parse(metadata ?? "{}"),
      recordedAt: new Date(now),
    }).mapErr((misfit) => ({ ...misfit, reason: `after its upcast, ${misfit.reason}` }));
  }
  if (fits.isOk()) return;
  const { reason, cause } = fits.error;
  const keys: { key: unknown }[] = Array.isArray(cause) && cause[0]?.path || [];
  const path = keys.map(({ key }) => typeof key === "number" ? `[${key}]` : `.${String(key)}`);
  return { path: `.data${path.join("")}`, reason: `does not fit ${quote(type)}: ${reason}`, cause };
}

function invalidEvent(stream: string, index: number, fault: Fault): InvalidEvent {
  const path = `events[${index}]${fault.path}`;
  const message = `Cannot append to stream ${quote(stream)}: ` +
    printable(`${path.slice(0, 300)} ${fault.reason}.`);
  return { kind: "InvalidEvent", message, stream, path, cause: fault.cause };
}
