import type { Result } from "neverthrow";
import { busComponent } from "../../migrations/bus/mod.ts";
import { storeComponent } from "../../migrations/store/mod.ts";
import type { Appended, AppendError, Write } from "../core/append.ts";
import { check, eventsProblem, integerProblem, keysProblem } from "../core/checks.ts";
import type { AccessError, NotMigrated } from "../core/errors.ts";
import type { EventSchemas } from "../core/event.ts";
import type { Observer } from "../core/observer.ts";
import type { Transaction } from "../core/transaction.ts";
import { DEFAULT_SCHEMA, migrate, type SchemaGuard, schemaGuard } from "../postgres/migrate.ts";
import type { Client } from "../postgres/query.ts";
import { wakeupSender } from "../postgres/wakeups.ts";
import { appender, type AppendOptions } from "./appender.ts";
import { type EventReader, eventReader } from "./event_reader.ts";
import { type TransactionError, transactor } from "./transactor.ts";

/** How to make an {@link EventStore}. */
export interface EventStoreOptions<Schemas extends EventSchemas = EventSchemas> {
  /** The schema of each event type. With it, appends and reads are typed and checked. */
  readonly events?: Schemas;
  /** The PostgreSQL schema for the store's tables. Default: `tidemark`. */
  readonly schema?: string;
  /** Hears of each append, and may add metadata to it. */
  readonly observer?: Observer;
  /** How long an append waits for a stream that another transaction holds. Default 5,000. */
  readonly lockTimeoutMs?: number;
}

/**
 * The value in what a function returned, be that a Result or not.
 *
 * @internal
 */
export type ValueOf<Returned> = Returned extends Result<infer Value, unknown>
  ? Returned extends { readonly value: unknown } ? Value : never
  : Returned extends readonly (infer Item)[]
    ? [Item] extends [Awaited<Item>] ? Returned : Awaited<Item>[]
  : Returned;

/**
 * The error in what a function returned, if that is a Result or an array with some.
 *
 * @internal
 */
export type FailureOf<Returned> =
  (Returned extends readonly (infer Item)[] ? Awaited<Item> : Returned) extends infer One
    ? One extends { readonly error: unknown } & Result<unknown, unknown> ? One["error"] : never
    : never;

/** An append-only log of events in streams. It has nothing to close: end the client instead. */
export interface EventStore<Schemas extends EventSchemas = EventSchemas>
  extends EventReader<Schemas> {
  /** Creates or upgrades the tables of the store and its bus. Any number may call it at once. */
  migrate(): Promise<Result<void, Exclude<AccessError, NotMigrated>>>;
  /**
   * Stores all of the writes or none, in the order given. Without `tx`, an `Ok` is durable. The
   * same events under the same ids give the first result again, and store nothing.
   */
  append(
    writes: Write<Schemas> | readonly Write<Schemas>[],
    options?: AppendOptions,
  ): Promise<Result<Appended, AppendError<Schemas>>>;
  /**
   * Lends a read committed transaction for appends and your own SQL. It commits when `work`
   * returns, and rolls back when `work` throws or returns an `Err`, alone or in an array.
   */
  transaction<Returned>(
    work: (tx: Transaction) => Returned | PromiseLike<Returned>,
  ): Promise<Result<ValueOf<Returned>, FailureOf<Returned> | TransactionError>>;
}

const LOCK_TIMEOUT_MS = 5_000;
const MAX_LOCK_TIMEOUT_MS = 3_600_000;

/** Makes an {@link EventStore} on a postgres.js client. It does no I/O, and never throws. */
export function eventStore<Schemas extends EventSchemas = EventSchemas>(
  sql: Client,
  options: EventStoreOptions<Schemas> = {},
): EventStore<Schemas> {
  const { events, observer, schema = DEFAULT_SCHEMA, lockTimeoutMs = LOCK_TIMEOUT_MS } = options;
  const usable = check(
    keysProblem("eventStore", options, ["events", "schema", "observer", "lockTimeoutMs"]),
    events === undefined ? undefined : eventsProblem(events),
    integerProblem("lockTimeoutMs", lockTimeoutMs, 1, MAX_LOCK_TIMEOUT_MS),
  );
  const guard: SchemaGuard = usable.isOk()
    ? schemaGuard(sql, schema, [storeComponent])
    : () => Promise.resolve(usable);
  const context = { sql, schema, events, observer, guard };
  const wake = wakeupSender(sql, schema);
  const { transaction, appendsIn } = transactor(sql, guard, wake);
  return {
    ...eventReader<Schemas>(context),
    migrate: async () =>
      usable.isErr() ? usable : await migrate(sql, schema, [storeComponent, busComponent]),
    append: appender({ ...context, usable, lockTimeoutMs, wake, appendsIn }),
    transaction,
  } as EventStore<Schemas>;
}
