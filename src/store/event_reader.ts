import { setImmediate } from "node:timers/promises";
import { err, ok, type Result } from "neverthrow";
import { check, choiceProblem, integerProblem, nameProblem } from "../core/checks.ts";
import { decodeEvent } from "../core/decode_event.ts";
import type { AccessError, DecodeError } from "../core/errors.ts";
import type { Envelope, EventOf, EventSchemas, StoredEvent } from "../core/event.ts";
import type { Observer } from "../core/observer.ts";
import { filterProblem, type StreamFilter } from "../core/selection.ts";
import { type Horizon, PAGE_BYTES } from "../core/source.ts";
import { ask } from "../postgres/ask.ts";
import type { EventLog } from "../postgres/event_log.ts";
import type { SchemaGuard } from "../postgres/migrate.ts";
import { type Client, identifier, query } from "../postgres/query.ts";
import { type CallerTransaction, txOptionProblem } from "./caller_transaction.ts";
import { orderedLog } from "./ordered_log.ts";
import { eventIn, type EventRow } from "./sql_values.ts";

/** What a read can fail with. */
export type ReadError = AccessError | DecodeError;

/** Which part of a stream to read. */
export interface ReadStreamOptions {
  /** Default: `"forwards"`. */
  readonly direction?: "forwards" | "backwards";
  /** The first version to give. Default: the first, or the last when reading backwards. */
  readonly from?: number;
  /** The most events to give. Default: all. */
  readonly limit?: number;
  /** Read inside this transaction, and so see what it has appended. */
  readonly tx?: CallerTransaction;
}

/** Events of one stream. */
export interface StreamEvents<Event = Envelope> {
  /** The events that were asked for. */
  readonly events: Event[];
  /** The version of the whole stream when the read began, or 0 when it has no events. */
  readonly version: number;
}

/** Which part of the log to read. */
export interface ReadAllOptions<Type extends string = string> {
  /** Give events after this position. Default 0. */
  readonly after?: number;
  /** Default: every type. */
  readonly types?: readonly Type[];
  /** Default: every stream. */
  readonly streams?: StreamFilter;
  /** The most events to give. Default: 1,000 for a page, and all for an iterator. */
  readonly limit?: number;
}

/** A page of the log. */
export interface LogPage<Event = Envelope> {
  /** Selected events in position order. It is empty only when `done`. */
  readonly events: Event[];
  /** How far the read looked. Pass it as `after` for the next page. */
  readonly position: number;
  /** Whether that is the horizon, so that there is no more to read for now. */
  readonly done: boolean;
}

/** The reading half of a store. With `events`, everything is upcast and checked on the way out. */
export interface EventReader<Schemas extends EventSchemas = EventSchemas>
  extends EventLog<Schemas> {
  /** Reads a stream into memory. It includes every append acknowledged before the call. */
  readStream(
    stream: string,
    options?: ReadStreamOptions,
  ): Promise<Result<StreamEvents<EventOf<Schemas>>, ReadError>>;
  /** Gives the same events one by one, reading one page ahead. It ends after an `Err`. */
  iterateStream(
    stream: string,
    options?: ReadStreamOptions,
  ): AsyncIterable<Result<EventOf<Schemas>, ReadError>>;
  /** Reads a page of the log, of about 2 MiB at most. It never passes an append that is still open. */
  readAll<Type extends keyof Schemas & string = keyof Schemas & string>(
    options?: ReadAllOptions<Type>,
  ): Promise<Result<LogPage<EventOf<Pick<Schemas, Type>>>, ReadError>>;
  /** Gives the log up to the horizon at its start, a page at a time. It ends after an `Err`. */
  iterateAll<Type extends keyof Schemas & string = keyof Schemas & string>(
    options?: ReadAllOptions<Type>,
  ): AsyncIterable<Result<EventOf<Pick<Schemas, Type>>, ReadError>>;
}

/** What reading needs of its store. */
export interface ReaderContext {
  readonly sql: Client;
  /** It holds the objects of `orderSql` and `readsSql`. */
  readonly schema: string;
  readonly events: EventSchemas | undefined;
  readonly observer: Observer | undefined;
  /** Runs before every statement. */
  readonly guard: SchemaGuard;
}

type Rows = Result<unknown[], AccessError>;
type Pages<Extra> = AsyncGenerator<Result<{ events: StoredEvent[] } & Extra, AccessError>>;

const PAGE_EVENTS = 1_000;
const MAX = Number.MAX_SAFE_INTEGER;

/** Makes an {@link EventReader}. */
export function eventReader<Schemas extends EventSchemas>(
  context: ReaderContext,
): EventReader<Schemas> {
  const { sql, schema, observer, guard } = context;
  const decoding = { events: context.events };
  const { readAfter, ...log } = orderedLog(sql, schema, guard);
  const streamText = `select * from ${identifier(String(schema))}.read_stream(
    $1, $2::bigint, $3::boolean, $4::bigint, ${PAGE_BYTES})`;

  async function* streamPages(
    stream: string,
    options: ReadStreamOptions = {},
  ): Pages<{ version: number }> {
    const { direction, tx } = options;
    const usable = check(
      nameProblem("A stream name", stream),
      choiceProblem("direction", direction, ["forwards", "backwards"]),
      integerProblem("from", options.from, 0, MAX),
      integerProblem("limit", options.limit, 0, MAX),
      txOptionProblem(options),
    );
    const ready = usable.isErr() ? usable : await guard(tx);
    if (ready.isErr()) return yield err(ready.error);
    const backwards = direction === "backwards";
    let { from = backwards ? MAX : 1, limit = MAX } = options;
    const request = (): Promise<Rows> => {
      const parameters = [stream, from, backwards, Math.min(limit, PAGE_EVENTS)];
      return ask("read a stream", query(tx ?? sql, streamText, parameters).values());
    };
    let version: number | undefined;
    for (let next: Promise<Rows> | undefined = request(); next !== undefined;) {
      const rows: Rows = await next;
      if (rows.isErr()) return yield err(rows.error);
      const events: StoredEvent[] = (rows.value as EventRow[]).map(eventIn);
      const head = events.shift()?.version ?? 0;
      // Later pages stop where the stream ended at first, so that events and version agree.
      const end: number = version ??= head;
      from = (events.at(-1)?.version ?? 0) + (backwards ? -1 : 1);
      limit -= events.length;
      const more: boolean = events.length > 0 && limit > 0 && from >= 1 && from <= end;
      next = more ? request() : undefined;
      // The request has to leave before this page is decoded, if the two are to overlap.
      if (more) await setImmediate();
      const kept = head === end ? events : events.filter(({ version }) => version <= end);
      yield ok({ events: kept, version: end });
    }
  }

  async function* logPages(
    options: ReadAllOptions,
    pageEvents: number,
  ): Pages<Omit<LogPage, "events">> {
    const filter = { types: options.types, streams: options.streams };
    const usable = check(
      integerProblem("after", options.after, 0, MAX),
      integerProblem("limit", options.limit, 1, MAX),
      filterProblem(filter),
    );
    if (usable.isErr()) return yield err(usable.error);
    let { after = 0, limit = MAX } = options;
    let horizon: Horizon | undefined;
    for (let done = false; !done && limit > 0;) {
      const taken = horizon === undefined ? await log.horizon() : ok(horizon);
      if (taken.isErr()) return yield err(taken.error);
      const maxEvents = Math.min(limit, pageEvents);
      const request = { horizon: taken.value, filter, maxEvents, maxBytes: PAGE_BYTES };
      const page = await readAfter(after, request);
      if (page.isErr()) return yield err(page.error);
      horizon = page.value === "Stale" ? undefined : request.horizon;
      if (page.value === "Stale") continue;
      const events = page.value.events as unknown as StoredEvent[];
      after = page.value.end.position;
      limit -= events.length;
      done = after >= request.horizon.position;
      if (done || events.length > 0) yield ok({ events, position: after, done });
    }
  }

  function decodeInto(events: Envelope[], stored: StoredEvent[]): Result<Envelope[], DecodeError> {
    for (const each of stored) {
      const event = decodeEvent(decoding, each);
      if (event.isErr()) return err(event.error);
      events.push(event.value);
    }
    return ok(events);
  }

  async function* oneByOne(pages: Pages<unknown>): AsyncGenerator<Result<Envelope, ReadError>> {
    for await (const page of pages) {
      if (page.isErr()) return yield err(page.error);
      for (const stored of page.value.events) {
        const event = decodeEvent(decoding, stored);
        yield event;
        if (event.isErr()) return;
      }
    }
  }

  const reader: EventReader = {
    sql,
    schema,
    events: context.events,
    observer,
    source: (id) => ({ id, ...log }),
    async readStream(stream, options) {
      const read = { events: [], version: 0 };
      for await (const page of streamPages(stream, options)) {
        const decoded = page.andThen(({ events }) => decodeInto(read.events, events));
        if (decoded.isErr()) return err(decoded.error);
        if (page.isOk()) read.version = page.value.version;
      }
      return ok(read);
    },
    iterateStream: (stream, options) => oneByOne(streamPages(stream, options)),
    async readAll(options = {}) {
      const first = await logPages(options, options.limit ?? PAGE_EVENTS).next();
      const page: Result<LogPage<StoredEvent>, AccessError> = first.value;
      return page.andThen((page) =>
        decodeInto([], page.events).map((events) => ({ ...page, events }))
      ) as never;
    },
    iterateAll: (options = {}) => oneByOne(logPages(options, PAGE_EVENTS)) as never,
  };
  return reader as unknown as EventReader<Schemas>;
}
