import type { BusError, DeliveryError } from "../core/bus_errors.ts";
import type { EventSchemas } from "../core/event.ts";
import type { Handler } from "../core/handler.ts";
import { type Consumer, notify, type Observer } from "../core/observer.ts";
import type { Filter } from "../core/selection.ts";
import type { Source } from "../core/source.ts";
import type { BusPlan } from "../core/subscription.ts";
import type { Alarm } from "../postgres/alarm.ts";
import type { Client } from "../postgres/query.ts";
import type { LockPool } from "./lock_pool.ts";
import type { RowReader } from "./row_reader.ts";
import type { SubscriptionTable } from "./subscription_table.ts";

/** What the subscribers of one bus share. */
export interface BusParts {
  readonly sql: Client;
  readonly source: Source;
  readonly table: SubscriptionTable;
  readonly readRow: RowReader;
  readonly locks: LockPool;
  readonly plan: BusPlan;
  readonly observer: Observer | undefined;
  readonly report: (error: BusError) => void;
}

/** One instance of a subscription. */
export interface Subscriber extends BusParts {
  readonly name: string;
  readonly consumer: Consumer;
  readonly handler: Handler;
  readonly events: EventSchemas | undefined;
  readonly filter: Filter;
  readonly stopped: AbortSignal;
  /** Rung by each wake-up, poll and move. */
  readonly wake: Alarm;
  /** Rung only by a move, so that a flood of wake-ups cannot shorten a back-off. */
  readonly moved: Alarm;
}

/** Tells the bus's errors and its observer of something that will be tried again. */
export function retrying(
  { name, consumer, observer, report }: Subscriber,
  error: DeliveryError,
  attempt: number,
  delayMs: number,
): void {
  report({ ...error, subscription: name, attempt });
  observer && notify(observer, { kind: "Retrying", consumer, error, attempt, delayMs });
}

/** Tells them of something that trying again will not mend. */
export function halted(
  { name, consumer, observer, report }: Subscriber,
  error: DeliveryError,
): void {
  report({ ...error, subscription: name });
  observer && notify(observer, { kind: "Halted", consumer, error });
}
