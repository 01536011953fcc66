import {
  eventsProblem,
  functionProblem,
  integerProblem,
  keysProblem,
  nameProblem,
  type Problem,
} from "./checks.ts";
import { quote } from "./describe.ts";
import type { EventRef, EventSchemas } from "./event.ts";
import type { Observer } from "./observer.ts";
import { signalProblem } from "./operation_checks.ts";
import { type RetryPolicy, retryPolicy, retryProblem } from "./retry.ts";
import { type Filter, filterProblem, type StreamFilter } from "./selection.ts";
import type { Cursor } from "./source.ts";

/** How a bus behaves. */
export interface BusOptions {
  /** How often it looks for events when nothing wakes it. Default 1,000. */
  readonly pollIntervalMs?: number;
  /** The most events between two saves of a position, and so the most a crash repeats. Default 100. */
  readonly batchSize?: number;
  /** How long a subscriber may go on starting handlers before it lets others in. Default 1,000. */
  readonly maxBatchMs?: number;
  /** How many subscribers can run handlers at once, each on a connection of its own. Default 4. */
  readonly lockConnections?: number;
  /** How long a frozen or cut-off instance keeps a subscription. Default 20,000. */
  readonly silenceTimeoutMs?: number;
  /** The waits between attempts at an event. There is no last attempt. */
  readonly retry?: Partial<Omit<RetryPolicy, "maxAttempts">>;
  /** Default: the store's. */
  readonly observer?: Observer;
}

/** Where delivery starts: just after a position, or after what has been committed so far. */
export type StartFrom = number | "end";

/** Which events a subscriber takes, and for how long. */
export interface SubscribeOptions {
  /** The event types. Default: the keys of its own `events`, or else every type. */
  readonly types?: readonly string[];
  /** The streams. Default: all. */
  readonly streams?: StreamFilter;
  /** Applies only when the subscription is new. Default 0, the beginning. */
  readonly startFrom?: StartFrom;
  /** Stops the subscriber once its running handler returns. The position is kept. */
  readonly signal?: AbortSignal;
}

/** Why a subscription is stuck. */
export interface SubscriptionFailure {
  /** The error's kind: `Application`, `Decode` or `SourceRewound`. */
  readonly kind: string;
  /** The error's message. */
  readonly message: string;
  /** The event that keeps failing, or `null` when the source was rewound. */
  readonly event: EventRef | null;
  /** How often it has failed, on all instances together. */
  readonly attempts: number;
  /** When it is next tried, by the database's clock. `null` when it has halted. */
  readonly retryAt: Date | null;
}

/** A subscription as it is stored. */
export interface Subscription {
  /** Its name. */
  readonly name: string;
  /** Delivery goes on from just after this position. */
  readonly position: number;
  /** Why it is stuck, or `null`. */
  readonly failure: SubscriptionFailure | null;
  /** When it was created, or last advanced, failed or was moved. */
  readonly updatedAt: Date;
}

/** A subscription with what only delivery needs. */
export interface SubscriptionRow extends Subscription {
  /** At `position`, or short of it while that is a start that the log has not reached. */
  readonly cursor: Cursor;
  /** The filter of the instance that subscribed last, as `filterText` gives it. */
  readonly filter: string;
  /** How much of the back-off was left when the row was read. */
  readonly waitMs: number;
}

/** {@link BusOptions} with the defaults filled in. */
export type BusPlan = Required<Omit<BusOptions, "observer">> & { readonly retry: RetryPolicy };

/** Fills in the defaults. That of `silenceTimeoutMs` belongs to the shell. */
export function busPlan(options: BusOptions, defaultSilenceMs: number): BusPlan {
  const silenceTimeoutMs = options.silenceTimeoutMs ?? defaultSilenceMs;
  return {
    pollIntervalMs: options.pollIntervalMs ?? 1000,
    batchSize: options.batchSize ?? 100,
    // A process that was frozen long enough to lose its lock must find its batch over.
    maxBatchMs: Math.min(options.maxBatchMs ?? 1000, Math.floor(silenceTimeoutMs / 2)),
    lockConnections: options.lockConnections ?? 4,
    silenceTimeoutMs,
    retry: retryPolicy(options.retry ?? {}),
  };
}

/** Checks a bus's options. */
export function busProblem(options: BusOptions): Problem {
  if (options.retry && "maxAttempts" in options.retry) {
    return "A bus has no retry.maxAttempts, as it never drops an event by itself. To give up, " +
      "look at attempt in the handler and return skipEvent().";
  }
  return integerProblem("pollIntervalMs", options.pollIntervalMs, 1) ??
    integerProblem("batchSize", options.batchSize, 1, 100_000) ??
    integerProblem("maxBatchMs", options.maxBatchMs, 1) ??
    integerProblem("lockConnections", options.lockConnections, 1, 1000) ??
    integerProblem("silenceTimeoutMs", options.silenceTimeoutMs, 100) ??
    retryProblem(options.retry);
}

/** Checks a subscription's name. */
export function subscriptionNameProblem(name: unknown): Problem {
  return nameProblem("The subscription name", name);
}

/** Checks a {@link StartFrom}. */
export function startProblem(what: string, start: unknown): Problem {
  if (start === "end" || Number.isSafeInteger(start) && start as number >= 0) return;
  return `${what} must be a position (a whole number from 0) or "end", not ${quote(start)}.`;
}

/** Checks the arguments of `subscribe`. */
export function subscribeProblem(
  name: string,
  handler: unknown,
  options: SubscribeOptions & { readonly events?: EventSchemas },
): Problem {
  const { events, types, startFrom = 0, signal } = options;
  const problem = subscriptionNameProblem(name) ??
    functionProblem(`The handler of subscription ${quote(name)}`, handler) ??
    (events === undefined ? undefined : eventsProblem(events)) ??
    keysProblem("subscribe", options, ["events", "types", "streams", "startFrom", "signal"]) ??
    filterProblem(options) ??
    startProblem("startFrom", startFrom) ??
    signalProblem(signal);
  if (problem !== undefined) return problem;
  const unknown = events && types?.find((type) => !Object.hasOwn(events, type));
  if (unknown !== undefined) return `types lists ${quote(unknown)}, which is not in events.`;
}

/** The events that a subscriber takes. */
export function subscriptionFilter(
  { events, types, streams }: SubscribeOptions & { readonly events?: EventSchemas },
): Filter {
  return { types: types ? [...types] : events && Object.keys(events), streams };
}
