import { Buffer } from "node:buffer";
import type { Setback } from "../core/delivery.ts";
import type { Cursor } from "../core/source.ts";
import type { SubscriptionRow } from "../core/subscription.ts";
import { evictSilent } from "../postgres/evict_silent.ts";
import {
  identifier,
  type Parameter,
  query,
  type Queryable,
  type TextRow,
} from "../postgres/query.ts";

/** A statement that has not been sent. */
type Pending = ReturnType<typeof query<TextRow>>;

/** Where a subscription is put: a cursor, and a start that may lie beyond it. */
export interface Placement {
  readonly cursor: Cursor;
  readonly startAfter: number;
}

/** The statements on one schema's subscriptions. Those that give rows suit {@link parseRow}. */
export interface SubscriptionTable {
  /** Gives the named rows, or all, in name order. It locks nothing. */
  read(sql: Queryable, names?: readonly string[]): Pending;
  /** Locks and gives a row, unless another transaction holds it. */
  claim(sql: Queryable, name: string): Pending;
  /** For the holder of the row's lock. Without a setback, it clears the failure. */
  save(sql: Queryable, name: string, cursor: Cursor, setback?: Setback): Pending;
  /** Leaves a row that is already there as it is, without waiting for its lock. */
  create(sql: Queryable, name: string, at: Placement, filter: string): Pending;
  /** Waits for the row's lock, unless it has this filter already. */
  refilter(sql: Queryable, name: string, filter: string): Pending;
  /** Waits for the row's lock, and gives the row as moved. */
  move(sql: Queryable, name: string, to: Placement): Pending;
  /** Waits for the row's lock, and gives the row as it was. */
  remove(sql: Queryable, name: string): Pending;
  /** Ends the backend that holds the row, if it fell silent where no server time-out applies. */
  evict(sql: Queryable, name: string, timeoutMs: number): Pending;
}

const COLUMNS = `name, position, event_id, event_count, epoch, start_after, filter,
  failure_kind, failure_message, failure_event, failure_attempts,
  extract(epoch from retry_at) * 1000 as retry_at,
  extract(epoch from retry_at - clock_timestamp()) * 1000 as wait_ms,
  extract(epoch from updated_at) * 1000 as updated_at`;

const SET_CURSOR = `position = $2::bigint, event_id = $3, event_count = $4::bigint, epoch = $5,
  updated_at = clock_timestamp()`;

const NO_FAILURE = `failure_kind = null, failure_message = null, failure_event = null,
  failure_attempts = null, retry_at = null`;

// It travels as bytes: one character that the database's encoding lacks would undo the whole save.
const MESSAGE = `case getdatabaseencoding() when 'UTF8' then convert_from(decode($7, 'hex'), 'UTF8')
  else encode(decode($7, 'hex'), 'escape') end`;

/** Makes a {@link SubscriptionTable}. */
export function subscriptionTable(schema: string): SubscriptionTable {
  const table = `${identifier(schema)}.subscriptions`;
  const read = `select ${COLUMNS} from ${table}
    where $1::json is null or name in (select json_array_elements_text($1::json)) order by name`;
  const claim = `select ${COLUMNS} from ${table} where name = $1 for update skip locked`;
  const advance = `update ${table} set ${SET_CURSOR}, ${NO_FAILURE} where name = $1`;
  const fail = `update ${table} set ${SET_CURSOR},
      failure_kind = $6, failure_message = ${MESSAGE},
      failure_event = $8::json, failure_attempts = $9::int,
      retry_at = clock_timestamp() + $10::int * interval '1 millisecond'
    where name = $1`;
  const create = `insert into ${table}
      (name, position, event_id, event_count, epoch, start_after, filter)
    values ($1, $2::bigint, $3, $4::bigint, $5, $6::bigint, $7) on conflict do nothing`;
  const refilter = `update ${table} set filter = $2 where name = $1 and filter <> $2`;
  const move = `update ${table} set ${SET_CURSOR}, start_after = $6::bigint, ${NO_FAILURE}
    where name = $1 returning ${COLUMNS}`;
  const remove = `delete from ${table} where name = $1 returning ${COLUMNS}`;
  // A row lock shows only as the holder's transaction id in the row's `xmax`.
  const holder = `(select holder.pid from pg_stat_activity holder, ${table} held
    where held.name = $1 and holder.backend_xid = held.xmax)`;

  return {
    read: (sql, names) => query(sql, read, [names ? JSON.stringify(names) : null]),
    claim: (sql, name) => query(sql, claim, [name]),
    save: (sql, name, cursor, setback) =>
      setback === undefined
        ? query(sql, advance, at(name, cursor))
        : query(sql, fail, [...at(name, cursor), ...failureOf(setback)]),
    create: (sql, name, { cursor, startAfter }, filter) =>
      query(sql, create, [...at(name, cursor), startAfter, filter]),
    refilter: (sql, name, filter) => query(sql, refilter, [name, filter]),
    move: (sql, name, { cursor, startAfter }) =>
      query(sql, move, [...at(name, cursor), startAfter]),
    remove: (sql, name) => query(sql, remove, [name]),
    evict: (sql, name, timeoutMs) => query(sql, evictSilent(holder, "$2::int"), [name, timeoutMs]),
  };
}

/** Reads a row that a {@link SubscriptionTable} statement gave. */
export function parseRow(row: TextRow): SubscriptionRow {
  return {
    name: String(row.name),
    position: Math.max(Number(row.position), Number(row.start_after)),
    failure: row.failure_kind === null ? null : {
      kind: row.failure_kind,
      message: String(row.failure_message),
      event: JSON.parse(row.failure_event ?? "null"),
      attempts: Number(row.failure_attempts),
      retryAt: row.retry_at === null ? null : new Date(Number(row.retry_at)),
    },
    updatedAt: new Date(Number(row.updated_at)),
    cursor: {
      position: Number(row.position),
      eventId: row.event_id,
      count: Number(row.event_count),
      epoch: String(row.epoch),
    },
    filter: String(row.filter),
    waitMs: Math.max(Math.ceil(Number(row.wait_ms)), 0),
  };
}

function at(name: string, { position, eventId, count, epoch }: Cursor): Parameter[] {
  return [name, position, eventId, count, epoch];
}

function failureOf({ error, attempt, delayMs }: Setback): Parameter[] {
  const event = "event" in error ? JSON.stringify(error.event) : null;
  return [error.kind, Buffer.from(error.message).toString("hex"), event, attempt, delayMs];
}
