import { quote } from "../core/describe.ts";
import { type EventRef, refOf, type StoredEvent } from "../core/event.ts";
import type { Source } from "../core/source.ts";
import { checkedEvents } from "./checked_events.ts";
import type { TestEvent } from "./event_builder.ts";
import { type LogState, memorySource } from "./memory_source.ts";

/** An append that has its positions and has not committed. It holds the horizon below them. */
export interface OpenAppend {
  /** Makes its events visible. Throws if it has ended. */
  commit(): readonly EventRef[];
  /** Leaves its positions as a gap. */
  rollback(): void;
}

/** An event log in memory, which a test can put into any state that a real one can be in. */
export interface MemoryLog {
  /** Gives the log as a consumer sees it. */
  source(id: string): Source;
  /** Appends events and commits. Throws on what `append` would refuse without any schemas. */
  append(...events: readonly TestEvent[]): readonly EventRef[];
  /** Appends events and stays open. Another append to their streams, which would wait, throws. */
  begin(...events: readonly TestEvent[]): OpenAppend;
  /** Leaves this many positions unused. */
  gap(positions: number): void;
  /** Crashes: open appends roll back, horizons go stale, and unused positions are drawn again. */
  restart(): void;
  /** Restarts from a backup that ends at a position, or that holds what `keep` accepts. */
  rewind(keep: number | ((event: EventRef) => boolean)): void;
  /** Gives the committed events in position order. */
  events(): readonly StoredEvent[];
}

/** The stream of an event that names none. */
export const DEFAULT_STREAM = "stream-1";

const FIRST_RECORDED_AT = Date.UTC(2000, 0, 1);

/** Makes an empty log. It reads no clock, and two logs given the same calls hold the same events. */
export function memoryLog(storeId = "memory"): MemoryLog {
  const state: LogState = {
    storeId,
    epoch: 1,
    committed: [],
    open: new Set(),
    watchers: new Set(),
  };
  let versions = new Map<string, number>();
  let position = 0;
  let made = 0;

  function store(events: readonly TestEvent[]): StoredEvent[] {
    const held = new Set([...state.open].flat().map(({ stream }) => stream));
    const drawn = new Map<string, number>();
    return events.map(({ recordedAt, stream = DEFAULT_STREAM, ...event }) => {
      if (held.has(stream)) throw new Error(`An open append holds stream ${quote(stream)}.`);
      const version = (drawn.get(stream) ?? versions.get(stream) ?? 0) + 1;
      drawn.set(stream, version);
      const time = recordedAt?.getTime() ?? FIRST_RECORDED_AT + 1000 * made;
      const [{ id, type, data, metadata = null }] = checkedEvents(stream, [event], ++made);
      return { id, position: ++position, stream, version, type, data, metadata, recordedAt: time };
    });
  }

  function begin(...events: readonly TestEvent[]): OpenAppend {
    const stored = store(events);
    state.open.add(stored);
    return {
      commit() {
        if (!state.open.delete(stored)) throw new Error("This append has already ended.");
        for (const event of stored) {
          versions.set(event.stream, event.version);
          const before = state.committed.findLastIndex((old) => old.position < event.position);
          state.committed.splice(before + 1, 0, event);
        }
        for (const { onWake } of state.watchers) onWake();
        return stored.map(refOf);
      },
      rollback: () => void state.open.delete(stored),
    };
  }

  function rewind(keep: number | ((event: EventRef) => boolean)): void {
    const kept = typeof keep === "number" ? (event: EventRef) => event.position <= keep : keep;
    state.committed = state.committed.filter((event) => kept(event));
    state.open.clear();
    state.epoch++;
    versions = new Map(state.committed.map(({ stream, version }) => [stream, version]));
    position = state.committed.at(-1)?.position ?? 0;
  }

  return {
    source: (id) => memorySource(id, state),
    append: (...events) => begin(...events).commit(),
    begin,
    gap: (positions) => void (position += positions),
    restart: () => rewind(Infinity),
    rewind,
    events: () => [...state.committed],
  };
}
