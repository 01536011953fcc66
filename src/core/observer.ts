import type { ErrorOf } from "./errors.ts";
import type { Envelope, EventRef, Metadata } from "./event.ts";

/** A projector's lane, or a subscription. */
export interface Consumer {
  /** Which of the two it is. */
  readonly kind: "projector" | "subscription";
  /** Its name. */
  readonly name: string;
  /** Its lane, counting from 0. Always 0 for a subscription. */
  readonly lane: number;
}

/** Something that happened. Only an error's `cause` can hold a payload. */
export type Notice =
  | {
    readonly kind: "Appended";
    readonly schema: string;
    readonly streams: number;
    readonly events: number;
    readonly durationMs: number;
  }
  | {
    readonly kind: "AppendFailed";
    readonly schema: string;
    readonly error: ErrorOf<string>;
    readonly durationMs: number;
  }
  | {
    /** A consumer committed its progress. */
    readonly kind: "Progressed";
    readonly consumer: Consumer;
    readonly position: number;
    /** The last committed position in the source, as the consumer last saw it. */
    readonly head: number;
    /** How many events took effect or were handled. */
    readonly events: number;
    /** When the last of them was recorded, in milliseconds since 1970. */
    readonly recordedAt: number | undefined;
    readonly durationMs: number;
  }
  | {
    /** An event, or the database, failed and will be tried again. */
    readonly kind: "Retrying";
    readonly consumer: Consumer;
    readonly error: ErrorOf<string>;
    readonly attempt: number;
    readonly delayMs: number;
  }
  | { readonly kind: "Skipped"; readonly consumer: Consumer; readonly event: EventRef }
  | {
    readonly kind: "Leadership";
    readonly consumer: Consumer;
    readonly change: "Taken" | "Released" | "Lost";
  }
  | { readonly kind: "Halted"; readonly consumer: Consumer; readonly error: ErrorOf<string> };

/** Watches the store, the runner and the bus. Nothing that it throws affects them. */
export interface Observer {
  /** Hears each notice, synchronously. */
  notify?(notice: Notice): void;
  /** Gives metadata to add to the events of an append, beneath the caller's own. */
  stamp?(): Metadata | undefined;
  /** Calls `run` in a context of its choice. `run` handles the event, and rejects if that fails. */
  around?(consumer: Consumer, event: Envelope, run: () => Promise<unknown>): unknown;
}

/** Gives a notice to an observer. Call it as `observer && notify(…)`, so that none costs nothing. */
export function notify(observer: Observer, notice: Notice): void {
  shield(() => observer.notify?.(notice));
}

/** Calls an observer's hook so that neither a throw nor a rejection escapes. */
export function shield<Value>(hook: () => Value): Value | undefined {
  try {
    const value = hook();
    if (value instanceof Promise) value.catch(() => {});
    return value;
  } catch {
    return undefined;
  }
}
