import { err, ok, type Result } from "neverthrow";
import { Buffer } from "node:buffer";
import { countThrough } from "../core/batch.ts";
import type { SourceRewound } from "../core/errors.ts";
import { refOf, type StoredEvent } from "../core/event.ts";
import { matcher } from "../core/selection.ts";
import {
  type Cursor,
  type Mark,
  type Page,
  type PageEvent,
  type PageRequest,
  type Source,
  sourceRewound,
} from "../core/source.ts";

/** What a log in memory holds. */
export interface LogState {
  readonly storeId: string;
  epoch: number;
  /** In position order. */
  committed: StoredEvent[];
  readonly open: Set<readonly StoredEvent[]>;
  readonly watchers: Set<{ readonly onWake: () => void }>;
}

/** Gives the {@link Source} over a log in memory. */
export function memorySource(id: string, log: LogState): Source {
  const through = (position: number): number => countThrough(log.committed, position);
  const cursor = (count: number): Cursor => {
    const { position = 0, id = null } = log.committed[count - 1] ?? {};
    return { position, eventId: id, count, epoch: String(log.epoch) };
  };
  const holds = ({ position, eventId }: Mark): boolean => {
    const found = cursor(through(position));
    return found.position === position && found.eventId === eventId;
  };
  const lowestOpen = (): number =>
    Math.min(...[...log.open].map((events) => events[0]?.position ?? Infinity));

  function read(request: PageRequest): Result<Page | "Stale", SourceRewound> {
    const { after, horizon, maxEvents, maxBytes } = request;
    if (horizon.epoch !== String(log.epoch) || !holds(horizon)) return ok("Stale");
    let count = through(after.position);
    if (!holds(after) || after.epoch !== horizon.epoch && after.count !== count) {
      return err(sourceRewound(after));
    }
    const takes = matcher(request.filter);
    const last = through(horizon.position);
    const events: PageEvent[] = [];
    for (let bytes = 0; count < last && events.length < maxEvents && bytes < maxBytes;) {
      const event = log.committed[count++];
      if (!takes(event)) continue;
      events.push({ ...event, count });
      bytes += Buffer.byteLength(`${event.data}${event.metadata ?? ""}`);
    }
    return ok({ events, end: cursor(count) });
  }

  return {
    id,
    storeId: () => answer(log.storeId),
    horizon() {
      const { position, eventId, epoch } = cursor(through(lowestOpen()));
      const last = cursor(log.committed.length);
      const head = { position: last.position, eventId: last.eventId };
      return answer({ position, eventId, epoch, head });
    },
    read: (request) => Promise.resolve(read(request)),
    seek: (position) => answer(cursor(through(Math.min(position, lowestOpen())))),
    firstDifference(a, b, position) {
      const [first, second] = [matcher(a), matcher(b)];
      const event = log.committed.slice(0, through(position))
        .find((event) => first(event) !== second(event));
      return answer(event === undefined ? null : refOf(event));
    },
    blocker: () => answer(lowestOpen() === Infinity ? null : { pid: 0, ageMs: null, name: null }),
    watch(onWake) {
      const watcher = { onWake };
      log.watchers.add(watcher);
      return () => Promise.resolve(void log.watchers.delete(watcher));
    },
  };
}

function answer<Value>(value: Value): Promise<Result<Value, never>> {
  return Promise.resolve(ok(value));
}
