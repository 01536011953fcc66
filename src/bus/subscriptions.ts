import { err, ok, type Result } from "neverthrow";
import { busComponent } from "../../migrations/bus/mod.ts";
import {
  BUS_CLOSED,
  type BusClosed,
  type SubscriptionNotFound,
  subscriptionNotFound,
} from "../core/bus_errors.ts";
import { check, MAX_DELAY_MS } from "../core/checks.ts";
import { quote } from "../core/describe.ts";
import type { AccessError } from "../core/errors.ts";
import type { Source } from "../core/source.ts";
import {
  type StartFrom,
  startProblem,
  type Subscription,
  subscriptionNameProblem,
  type SubscriptionRow,
} from "../core/subscription.ts";
import { onAbort } from "../postgres/alarm.ts";
import { ask } from "../postgres/ask.ts";
import { codeOf, databaseError } from "../postgres/database_error.ts";
import type { EventLog } from "../postgres/event_log.ts";
import { schemaGuard } from "../postgres/migrate.ts";
import { query, type Queryable, type TextRow } from "../postgres/query.ts";
import { lockPool } from "./lock_pool.ts";
import { parseRow, type Placement, subscriptionTable } from "./subscription_table.ts";

/** What a move or a removal can fail with. */
export type ChangeError = AccessError | BusClosed | SubscriptionNotFound;

/** The calls on a store's subscriptions that are not delivery. */
export interface Subscriptions {
  list(): Promise<Result<Subscription[], AccessError>>;
  /** Makes sure that the row exists, and that it has this filter. */
  register(
    name: string,
    filter: string,
    start: StartFrom,
  ): Promise<Result<unknown, AccessError | BusClosed>>;
  move(name: string, to: StartFrom): Promise<Result<Subscription, ChangeError>>;
  remove(name: string): Promise<Result<Subscription, ChangeError>>;
}

const WRITERS = 2;

/** Makes the {@link Subscriptions} of a store. Writes end when `closed` aborts. */
export function subscriptions(
  { sql, schema }: EventLog,
  source: Source,
  timeoutMs: number,
  closed: AbortSignal,
): Subscriptions {
  const table = subscriptionTable(String(schema));
  const guard = schemaGuard(sql, schema, [busComponent]);
  // Apart from delivery's connections, which blocked handlers can hold.
  const writers = lockPool(sql, WRITERS, timeoutMs);
  // Long enough for a frozen instance to lose the row.
  const lockTimeoutMs = Math.min(Math.round(timeoutMs * 1.5), MAX_DELAY_MS);

  async function read(names?: string[]): Promise<Result<SubscriptionRow[], AccessError>> {
    const ready = await guard();
    if (ready.isErr()) return err(ready.error);
    const rows = await ask("read the subscriptions", table.read(sql, names));
    return rows.map((found) => found.map(parseRow));
  }

  // "end" is the horizon and not the head: an append that is still open lies between the two.
  async function locate(start: StartFrom): Promise<Result<Placement, AccessError>> {
    const cursor = await source.seek(start === "end" ? Number.MAX_SAFE_INTEGER : start);
    return cursor.map((cursor) => ({ cursor, startAfter: start === "end" ? 0 : start }));
  }

  async function write(
    doing: string,
    work: (tx: Queryable) => PromiseLike<TextRow[]>,
  ): Promise<Result<TextRow[], AccessError | BusClosed>> {
    const done = await writers.lend(closed, async (connection) => {
      const detach = onAbort(closed, connection.close);
      return await connection.transaction<TextRow[], never>(async (tx) => {
        await query(tx, "select set_config('lock_timeout', $1, true)", [lockTimeoutMs]);
        return ok(await work(tx));
      }).finally(detach);
    });
    await writers.trim();
    if (done === undefined || done.isErr() && closed.aborted) return err(BUS_CLOSED);
    return done.mapErr((failure) => {
      const cause = "cause" in failure && failure.cause;
      const error = databaseError(doing, cause);
      if (codeOf(cause) !== "55P03") return error;
      const reason = `a handler has held it for ${lockTimeoutMs} ms`;
      return { ...error, message: `Cannot ${doing}: ${reason}. Stop that instance, or try again.` };
    });
  }

  return {
    list: async () => (await read()).map((rows) => rows.map(shown)),

    async register(name, filter, start) {
      const found = await read([name]);
      if (found.isErr() || found.value[0]?.filter === filter) return found;
      const placement = await locate(start);
      if (placement.isErr()) return placement;
      return await write(`register subscription ${quote(name)}`, async (tx) => {
        await table.create(tx, name, placement.value, filter);
        return await table.refilter(tx, name, filter);
      });
    },

    async move(name, to) {
      const valid = check(subscriptionNameProblem(name), startProblem("The new position", to));
      const ready = valid.isOk() ? await guard() : valid;
      const placement = ready.isOk() ? await locate(to) : err(ready.error);
      if (placement.isErr()) return err(placement.error);
      const doing = `move subscription ${quote(name)}`;
      return only(name, await write(doing, (tx) => table.move(tx, name, placement.value)));
    },

    async remove(name) {
      const valid = check(subscriptionNameProblem(name));
      const ready = valid.isOk() ? await guard() : valid;
      if (ready.isErr()) return err(ready.error);
      const doing = `remove subscription ${quote(name)}`;
      return only(name, await write(doing, (tx) => table.remove(tx, name)));
    },
  };
}

function only(
  name: string,
  written: Result<TextRow[], ChangeError>,
): Result<Subscription, ChangeError> {
  return written.andThen(([row]) =>
    row === undefined ? err(subscriptionNotFound(name)) : ok(shown(parseRow(row)))
  );
}

function shown({ name, position, failure, updatedAt }: SubscriptionRow): Subscription {
  return { name, position, failure, updatedAt };
}
