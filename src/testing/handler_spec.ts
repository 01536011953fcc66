import { check, integerProblem } from "../core/checks.ts";
import { decodeEvent } from "../core/decode_event.ts";
import type { ApplicationError, DecodeError } from "../core/errors.ts";
import {
  type Envelope,
  type EventOf,
  type EventRef,
  type EventSchemas,
  refOf,
  type StoredEvent,
} from "../core/event.ts";
import { type Handler, handlerError, handlerOutcome } from "../core/handler.ts";
import { backoff, retryPolicy } from "../core/retry.ts";
import { matcher } from "../core/selection.ts";
import {
  type BusOptions,
  busProblem,
  type SubscribeOptions,
  subscribeProblem,
  subscriptionFilter,
} from "../core/subscription.ts";
import type { TestEvent } from "./event_builder.ts";
import { expectEqual, expectOk, fail } from "./expect.ts";
import { memoryLog } from "./memory_log.ts";
import { place } from "./place.ts";
import { settle } from "./settle.ts";

/** How {@link handlerSpec} subscribes a handler. */
export interface HandlerSpecOptions
  extends Pick<SubscribeOptions, "streams">, Pick<BusOptions, "retry"> {
  /** The subscription's name. Default `"test"`. */
  readonly name?: string;
  /** A bus never gives up on an event. A test ends after this many attempts at one. Default 5. */
  readonly attempts?: number;
}

/** One attempt at an event. */
export interface Attempt {
  /** The event. */
  readonly event: EventRef;
  /** What came of it. An event that does not decode has `Failed`. */
  readonly outcome: "Handled" | "Skipped" | "Failed";
  /** Why it failed, as `errors()` would give it. */
  readonly error?: ApplicationError | DecodeError;
}

/** What the `when` events came to. */
export interface HandlerReport {
  /** Every attempt, in order. None follows an event that kept failing. */
  readonly attempts: readonly Attempt[];
  /** The waits between attempts in milliseconds, without jitter. None took any time. */
  readonly waits: readonly number[];
}

/** Each method delivers the events afresh. */
export interface HandlerThen {
  /** Rejects with an `AssertionError` unless the attempts, in order, came to this. */
  thenOutcomes(...outcomes: readonly Attempt["outcome"][]): Promise<HandlerReport>;
  /** Expects nothing of the `when` events. */
  run(): Promise<HandlerReport>;
}

/** A handler and its past. It never changes, so tests can share one. */
export interface HandlerSpec {
  /** Adds events that are delivered first. The test fails if it cannot get past them. */
  given(...events: readonly TestEvent[]): HandlerSpec;
  /** Names the events under test. To deliver one twice, give both copies the same `id`. */
  when(...events: readonly TestEvent[]): HandlerThen;
}

/** Tests a handler with the bus's selection, decoding and back-off, without waiting. */
export function handlerSpec<Schemas extends EventSchemas, Type extends keyof Schemas & string>(
  handler: Handler<NoInfer<EventOf<Pick<Schemas, Type>>>>,
  options: HandlerSpecOptions & { readonly events: Schemas; readonly types?: readonly Type[] },
): HandlerSpec;
/** The same for a handler that takes plain JSON. */
export function handlerSpec(
  handler: Handler,
  options?: HandlerSpecOptions & {
    readonly events?: undefined;
    readonly types?: readonly string[];
  },
): HandlerSpec;
export function handlerSpec(handler: Handler<never>, options: Options = {}): HandlerSpec {
  const { name = "test", attempts = 5, retry, ...subscription } = options;
  const { streams } = subscription;

  async function run(
    past: readonly TestEvent[],
    now: readonly TestEvent[],
  ): Promise<HandlerReport> {
    expectOk(check(
      subscribeProblem(name, handler, subscription),
      busProblem({ retry }),
      integerProblem("attempts", attempts, 1),
    ));
    const log = memoryLog();
    log.append(...place([...past, ...now], streams));
    const { error } = (await deliver(log.events().slice(0, past.length))).attempts.at(-1) ?? {};
    if (error) fail(`The given events gave ${error.kind}: ${error.message}`, error.cause);
    return await deliver(log.events().slice(past.length));
  }

  async function deliver(events: readonly StoredEvent[]): Promise<HandlerReport> {
    const report = { attempts: [] as Attempt[], waits: [] as number[] };
    for (const stored of events.filter(matcher(subscriptionFilter(options)))) {
      for (let attempt = 1;; attempt++) {
        const made = await tryOnce(stored, attempt);
        report.attempts.push(made);
        if (made.outcome !== "Failed") break;
        if (attempt === attempts) return report;
        report.waits.push(backoff(retryPolicy(retry), attempt, 0));
      }
    }
    return report;
  }

  async function tryOnce(stored: StoredEvent, attempt: number): Promise<Attempt> {
    const event = refOf(stored);
    const decoded = decodeEvent<Envelope>({ events: options.events }, stored);
    if (decoded.isErr()) return { event, outcome: "Failed", error: decoded.error };
    const context = { subscription: name, attempt, signal: new AbortController().signal };
    const outcome = handlerOutcome(await settle(() => handler(decoded.value as never, context)));
    if (outcome.kind !== "Failed") return { event, outcome: outcome.kind };
    return { event, outcome: "Failed", error: handlerError(name, stored, outcome.error) };
  }

  const spec = (past: readonly TestEvent[]): HandlerSpec => ({
    given: (...events) => spec([...past, ...events]),
    when: (...events) => ({
      run: () => run(past, events),
      async thenOutcomes(...outcomes) {
        const report = await run(past, events);
        const why = new Set(report.attempts.map(({ error }) => error ? `\n${error.message}` : ""));
        const actual = report.attempts.map(({ outcome }) => outcome);
        expectEqual("The outcomes", actual, outcomes, [...why].join(""));
        return report;
      },
    }),
  });
  return spec([]);
}

type Options = HandlerSpecOptions & {
  readonly events?: EventSchemas;
  readonly types?: readonly string[];
};
