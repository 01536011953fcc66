import { describeEvent, printable, quote } from "./describe.ts";
import type {
  AccessError,
  ApplicationError,
  DecodeError,
  ErrorOf,
  SourceRewound,
} from "./errors.ts";
import type { EventRef } from "./event.ts";

/** The bus has been closed. */
export type BusClosed = ErrorOf<"BusClosed">;

/** This bus already has a live subscriber of that name. */
export type AlreadySubscribed = ErrorOf<"AlreadySubscribed">;

/** There is no such subscription, or it was removed under a live subscriber. */
export type SubscriptionNotFound = ErrorOf<"SubscriptionNotFound">;

/** Other subscribers have kept every lock connection for a long time. */
export type LockPoolBusy = ErrorOf<"LockPoolBusy">;

/** Another instance has since subscribed under this name with other types or streams. */
export type FilterMismatch = ErrorOf<"FilterMismatch">;

/** What can go wrong while a subscriber runs. */
export type DeliveryError =
  | AccessError
  | ApplicationError
  | DecodeError
  | FilterMismatch
  | LockPoolBusy
  | SourceRewound
  | SubscriptionNotFound;

/** What `errors()` gives. */
export type BusError = DeliveryError & {
  /** The subscription that it happened to. */
  readonly subscription: string;
  /** Which attempt failed, for an error that is retried. */
  readonly attempt?: number;
};

/** The {@link BusClosed} error. */
export const BUS_CLOSED: BusClosed = {
  kind: "BusClosed",
  message: "The bus is closed. Make a new one with eventBus(store).",
};

/** Builds an {@link AlreadySubscribed}. */
export function alreadySubscribed(name: string): AlreadySubscribed {
  return {
    kind: "AlreadySubscribed",
    message: `Subscription ${quote(name)} is already live on this bus. Give each handler its own ` +
      "name, or stop the first with its signal.",
  };
}

/** Builds a {@link SubscriptionNotFound} for a move or a removal. */
export function subscriptionNotFound(name: string): SubscriptionNotFound {
  return {
    kind: "SubscriptionNotFound",
    message: `There is no subscription ${quote(name)}. List the subscriptions to see their names.`,
  };
}

/** Builds a {@link SubscriptionNotFound} for a live subscriber. */
export function subscriptionRemoved(name: string): SubscriptionNotFound {
  return {
    kind: "SubscriptionNotFound",
    message: `Subscription ${quote(name)} was removed, so its subscriber has stopped. Subscribe ` +
      "again to create it anew.",
  };
}

/** Builds a {@link LockPoolBusy}. */
export function lockPoolBusy(name: string, connections: number, waitedMs: number): LockPoolBusy {
  return {
    kind: "LockPoolBusy",
    message: `Subscription ${quote(name)} has waited ${waitedMs} ms for one of the bus's ` +
      `${connections} lock connections. Raise lockConnections, or make slow handlers return sooner.`,
  };
}

/** Builds a {@link FilterMismatch}. `left` is an event that no instance has come to handle. */
export function filterMismatch(name: string, stored: string, left?: EventRef): FilterMismatch {
  const state = `Subscription ${quote(name)} was last subscribed with another filter, ` +
    `${printable(stored)}.`;
  return {
    kind: "FilterMismatch",
    message: left === undefined
      ? `${state} This instance leaves what only that filter takes to the others. That is ` +
        "expected during a deploy; otherwise give each filter its own name."
      : `${state} It is waiting at ${describeEvent(left)}, which this instance does not take. ` +
        "Start an instance that does, or subscribe again here to go back to this filter.",
  };
}

/** The line to print for an error that nobody reads. What user code threw may quote a payload. */
export function unreadLine(error: BusError): string {
  const subscription = `subscription ${quote(error.subscription)}`;
  if (!("event" in error)) return `tidemark: ${subscription}: ${error.message}`;
  const failed = error.kind === "Decode" ? "cannot decode" : "failed on";
  return `tidemark: ${subscription} ${failed} ${describeEvent(error.event)}, attempt ` +
    `${error.attempt}, and will try again. The bus's errors() and list() give the cause.`;
}
