import type { Bench } from "../scenario.ts";
import type { Item, Log } from "../workload.ts";

/** The ways to write a projector. */
export type Kind = "apply" | "statements" | "fold";

/** One way to do the benchmark's jobs. */
export interface Contender {
  /** The tables that appends fill. */
  readonly tables: string;
  /** A query of the stored events, with the columns stream, version and data. */
  readonly stored: string;
  /** Creates its tables, and fills them with a log by set-based SQL. */
  install(bench: Bench, log: Log): Promise<void>;
  /** Makes a client that shares no connection with any other. */
  connect(bench: Bench): Client;
}

/** A contender's connection. Each consumer that it starts is new, and begins at the first event. */
export interface Client {
  /** Stores events durably, if the stream is at this version. */
  append(stream: string, version: number, items: readonly Item[]): Promise<unknown>;
  /** Gives a stream's payloads, decoded. */
  read(stream: string): Promise<readonly Item[]>;
  /** Projects the log into `totals`. The signal ends a warm-up early. */
  catchUp(kind: Kind, log: Log, signal?: AbortSignal): Promise<Consumed>;
  /** Hands the log to a handler, and saves its position as it goes. */
  deliver(log: Log, handle: (item: Item) => void): Promise<Consumed>;
  /** Keeps `totals` current for good, and tells of each event once it is applied. */
  follow(applied: (item: Item) => void): void;
}

/** How far a consumer got. */
export interface Consumed {
  /** How many of the log's events it passed. */
  readonly events: number;
  /** Its own rate, where the time of the whole call would be unfair to it. */
  readonly perSecond?: number;
}
