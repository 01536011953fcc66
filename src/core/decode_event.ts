import { err, ok, type Result } from "neverthrow";
import { safeParse } from "valibot";
import { describeCause, describeEvent, describeIssue } from "./describe.ts";
import type { DecodeError } from "./errors.ts";
import {
  type Envelope,
  type EventOf,
  type EventSchemas,
  type Metadata,
  refOf,
  type StoredEvent,
} from "./event.ts";
import { asResult, cameLate } from "./outcome.ts";

/** Why a payload does not fit its type. */
export interface Misfit {
  /** The rule that it breaks, without the value. */
  readonly reason: string;
  /** The schema's issues, or what was thrown. */
  readonly cause?: unknown;
  /** What a reader can do about it, where a change of schema cannot help. */
  readonly cure?: string;
}

/** How a reader decodes: by `decode` where given, else by `events`, else as plain JSON. */
export interface Decoding {
  /** The schema of each type. */
  readonly events?: EventSchemas;
  /** Replaces decoding by `events`. */
  decode?(envelope: Envelope): unknown;
}

const FIRST_ISSUE = { abortEarly: true } as const;
const MEND = "Mend its row in the adopted table, or call forget_deleted() if that is gone";

/**
 * Parses a stored event, upcasts it and checks it against its type's schema. Every call gives a
 * fresh payload. Nothing that an upcast, a transform or `decode` throws gets past it.
 */
export function decodeEvent<Schemas extends EventSchemas>(
  decoding: { readonly events: Schemas; readonly decode?: undefined },
  stored: StoredEvent,
): Result<EventOf<Schemas>, DecodeError>;
/** The same for a projector, giving the event that its functions take. */
export function decodeEvent<Event extends Envelope = Envelope>(
  decoding: Decoding & { decode?(envelope: Envelope): Event | Result<Event, unknown> },
  stored: StoredEvent,
): Result<Event, DecodeError>;
export function decodeEvent(
  decoding: Decoding,
  stored: StoredEvent,
): Result<Envelope, DecodeError> {
  const decoded = decode(decoding, stored);
  if (decoded.isOk()) return decoded as Result<Envelope, never>;
  const { reason, cause, cure = "Change its schema or give it an upcast" } = decoded.error;
  return err({
    kind: "Decode",
    message: `Cannot decode ${describeEvent(stored)}: ${reason}. ${cure}.`,
    event: refOf(stored),
    cause,
  });
}

/** Gives an envelope's `data` as its type's upcast and schema leave it. */
export function decodeData(events: EventSchemas, envelope: Envelope): Result<unknown, Misfit> {
  if (!Object.hasOwn(events, envelope.type)) {
    return err({ reason: "its type is not in events", cure: "Add it, or select other types" });
  }
  const entry = events[envelope.type];
  try {
    const upcasts = "upcast" in entry;
    const data = upcasts ? entry.upcast(envelope) : envelope.data;
    // A promise would fit a schema of optional properties, as an empty object.
    if (cameLate(data)) return err({ reason: "an upcast must not be async" });
    const parsed = safeParse(upcasts ? entry.schema : entry, data, FIRST_ISSUE);
    if (parsed.success) return ok(parsed.output);
    return err({ reason: describeIssue(parsed.issues[0], "data"), cause: parsed.issues });
  } catch (cause) {
    return err({ reason: `its upcast or a transform threw (${describeCause(cause)})`, cause });
  }
}

function decode(decoding: Decoding, stored: StoredEvent): Result<Envelope, Misfit> {
  const data = parseJson(stored.data);
  if (data === undefined) return err({ reason: "its data is not JSON", cure: MEND });
  const metadata = stored.metadata === null ? null : parseJson(stored.metadata);
  if (typeof metadata !== "object" || Array.isArray(metadata)) {
    return err({ reason: "its metadata is not a JSON object", cure: MEND });
  }
  const envelope = {
    id: stored.id,
    position: stored.position,
    stream: stored.stream,
    version: stored.version,
    type: stored.type,
    data: data as unknown,
    metadata: (metadata ?? {}) as Metadata,
    recordedAt: new Date(stored.recordedAt),
  };
  if (decoding.decode !== undefined) return decodeByHand(decoding, envelope);
  if (decoding.events === undefined) return ok(envelope);
  const decoded = decodeData(decoding.events, envelope);
  if (decoded.isErr()) return err(decoded.error);
  envelope.data = decoded.value;
  return ok(envelope);
}

function decodeByHand(decoding: Decoding, envelope: Envelope): Result<Envelope, Misfit> {
  let decoded: Result<unknown, unknown>;
  try {
    decoded = asResult(decoding.decode?.(envelope));
  } catch (cause) {
    decoded = err(cause);
  }
  if (decoded.isErr()) {
    return err({ reason: `decode failed (${describeCause(decoded.error)})`, cause: decoded.error });
  }
  const event = decoded.value as Envelope | undefined;
  return !cameLate(event) && typeof event?.type === "string"
    ? ok({ ...envelope, ...event })
    : err({ reason: "decode must return an event at once, such as { ...envelope, data }" });
}

function parseJson(text: string | null): unknown {
  try {
    return text === null ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}
