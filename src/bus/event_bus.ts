import { err, type Result } from "neverthrow";
import {
  type AlreadySubscribed,
  alreadySubscribed,
  BUS_CLOSED,
  type BusClosed,
} from "../core/bus_errors.ts";
import { check, type Problem } from "../core/checks.ts";
import type { AccessError } from "../core/errors.ts";
import type { EventOf, EventSchemas } from "../core/event.ts";
import type { Handler, Middleware } from "../core/handler.ts";
import { filterText } from "../core/selection.ts";
import {
  type BusOptions,
  busPlan,
  busProblem,
  type StartFrom,
  type SubscribeOptions,
  subscribeProblem,
  type Subscription,
  subscriptionFilter,
} from "../core/subscription.ts";
import { unlessAborted } from "../postgres/alarm.ts";
import type { EventLog } from "../postgres/event_log.ts";
import { SILENCE_TIMEOUT_MS } from "../postgres/guarded_connection.ts";
import { type BusErrors, errorFeed } from "./error_feed.ts";
import { type LiveSubscribers, liveSubscribers } from "./live_subscribers.ts";
import { lockPool } from "./lock_pool.ts";
import { rowReader } from "./row_reader.ts";
import type { BusParts } from "./subscriber.ts";
import { subscriptionTable } from "./subscription_table.ts";
import { type ChangeError, type Subscriptions, subscriptions } from "./subscriptions.ts";
import { withMiddleware } from "./with_middleware.ts";

/** What `subscribe` can fail with. */
export type SubscribeError = AccessError | AlreadySubscribed | BusClosed;

/** Delivers a store's committed events to named subscribers, at least once and in global order. */
export interface EventBus<Schemas extends EventSchemas = EventSchemas> extends AsyncDisposable {
  /** Wraps the handlers of later `subscribe` calls. The first middleware is the outermost. */
  use(middleware: Middleware): void;
  /**
   * Starts a subscriber to the types in `events`, which takes the place of the store's. An event
   * that does not fit is retried, and never passed.
   */
  subscribe<Own extends EventSchemas, Type extends keyof Own & string>(
    name: string,
    handler: Handler<NoInfer<EventOf<Pick<Own, Type>>>>,
    options: Omit<SubscribeOptions, "types"> & {
      readonly events: Own;
      readonly types?: readonly Type[];
    },
  ): Promise<Result<void, SubscribeError>>;
  /**
   * Starts a subscriber, and resolves once its row exists. Instances that share a name take turns,
   * one at a time. A crash repeats at most one batch, so a handler must be idempotent. The
   * store's `events`, if any, upcast and check each event, and one that they refuse is never passed.
   */
  subscribe<Type extends keyof Schemas & string = keyof Schemas & string>(
    name: string,
    handler: Handler<NoInfer<EventOf<Pick<Schemas, Type>>>>,
    options?: Omit<SubscribeOptions, "types"> & {
      readonly events?: undefined;
      readonly types?: readonly Type[];
    },
  ): Promise<Result<void, SubscribeError>>;
  /**
   * Gives what goes wrong in delivery, until the bus closes. It never holds delivery up. While
   * nothing iterates over it, errors are also printed, without payloads.
   */
  errors(): BusErrors;
  /** Gives the store's subscriptions in name order, whether or not they are live anywhere. */
  list(): Promise<Result<Subscription[], AccessError | BusClosed>>;
  /**
   * Makes a subscription go on from just after `to`, on every instance, and clears its failure. It
   * waits for a running batch, so a handler must not await it for its own subscription.
   */
  move(name: string, to: StartFrom): Promise<Result<Subscription, ChangeError>>;
  /** Deletes a subscription once its running batch is over, which stops it on every instance. */
  remove(name: string): Promise<Result<Subscription, ChangeError>>;
  /**
   * Stops every subscriber, waits for running handlers, saves their positions and ends `errors()`.
   * Your pool stays open. It is safe to repeat; a handler must not await it.
   */
  close(): Promise<void>;
}

/** Makes an {@link EventBus} on a store or an adopted table. It does no I/O until it is used. */
export function eventBus<Schemas extends EventSchemas = EventSchemas>(
  store: EventLog<Schemas>,
  options: BusOptions = {},
): EventBus<Schemas> {
  const feed = errorFeed();
  const middleware: Middleware[] = [];
  const closed = new AbortController();
  const opened = check(storeProblem(store), busProblem(options ?? {})).map(open);
  let closing: Promise<void> | undefined;

  function open(): Opened {
    const { sql } = store;
    const plan = busPlan(options ?? {}, SILENCE_TIMEOUT_MS);
    const source = store.source("bus");
    const table = subscriptionTable(String(store.schema));
    const parts: BusParts = {
      sql,
      source,
      table,
      plan,
      readRow: rowReader(sql, table),
      locks: lockPool(sql, plan.lockConnections, plan.silenceTimeoutMs),
      observer: options?.observer ?? store.observer,
      report: feed.push,
    };
    const stored = subscriptions(store, source, plan.silenceTimeoutMs, closed.signal);
    return { stored, live: liveSubscribers(parts) };
  }

  async function whileOpen<Value, Failure>(
    call: (bus: Opened) => Promise<Result<Value, Failure>>,
  ): Promise<Result<Value, Failure | AccessError | BusClosed>> {
    if (closed.signal.aborted) return err(BUS_CLOSED);
    if (opened.isErr()) return err(opened.error);
    return await unlessAborted(call(opened.value), closed.signal) ?? err(BUS_CLOSED);
  }

  function subscribe(
    name: string,
    given: Handler<never>,
    options?: SubscribeOptions & { readonly events?: EventSchemas },
  ): Promise<Result<void, SubscribeError>> {
    return whileOpen<void, SubscribeError>(async ({ stored, live }) => {
      const chosen = options ?? {};
      // The store's schemas decode, but do not select: a type that only newer code knows of must
      // hold the subscription up, not be passed.
      const { events = store.events } = chosen;
      const handler = check(subscribeProblem(name, given, { ...chosen, events }))
        .andThen(() => withMiddleware(given as Handler, middleware));
      if (handler.isErr()) return err(handler.error);
      const place = live.reserve(name, chosen.signal);
      if (place === undefined) return err(alreadySubscribed(name));
      const filter = subscriptionFilter(chosen);
      const registered = await stored.register(name, filterText(filter), chosen.startFrom ?? 0);
      if (registered.isErr()) place.giveUp();
      else place.start({ handler: handler.value, events, filter });
      return registered.map(() => {});
    });
  }

  function close(): Promise<void> {
    closed.abort();
    return closing ??= Promise.resolve(opened.isOk() && opened.value.live.stopAll()).then(feed.end);
  }

  return {
    use: (wrap) => void middleware.push(wrap),
    subscribe,
    errors: () => feed.errors,
    list: () => whileOpen(({ stored }) => stored.list()),
    move: (name, to) =>
      whileOpen(async ({ stored, live }) =>
        (await stored.move(name, to)).andTee(() => live.moved(name))
      ),
    remove: (name) =>
      whileOpen(async ({ stored, live }) =>
        (await stored.remove(name)).andTee(() => live.stop(name))
      ),
    close,
    [Symbol.asyncDispose]: close,
  };
}

interface Opened {
  readonly stored: Subscriptions;
  readonly live: LiveSubscribers;
}

function storeProblem(store: EventLog): Problem {
  if (typeof store?.source === "function") return;
  return "eventBus needs a store, as eventStore(sql) or adoptTable(sql, options) gives it.";
}
