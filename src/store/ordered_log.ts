import { err, ok, type Result } from "neverthrow";
import { check, integerProblem } from "../core/checks.ts";
import type { AccessError, SourceRewound } from "../core/errors.ts";
import { refOf } from "../core/event.ts";
import { filterProblem } from "../core/selection.ts";
import {
  type Cursor,
  type Horizon,
  type Page,
  type PageRequest,
  type Source,
  sourceRewound,
} from "../core/source.ts";
import { ask, DEADLINE_MS, dropSilent } from "../postgres/ask.ts";
import type { SchemaGuard } from "../postgres/migrate.ts";
import { type Client, identifier, type Parameter, query } from "../postgres/query.ts";
import { wakeupListener } from "../postgres/wakeups.ts";
import { eventIn, type EventRow, filterParameters } from "./sql_values.ts";

/** What all the sources of one store share. */
export interface OrderedLog extends Omit<Source, "id"> {
  /** `read` from a bare position, which has no history to check. Its counts mean nothing. */
  readAfter(
    position: number,
    request: Omit<PageRequest, "after">,
  ): Promise<Result<Page | "Stale", AccessError>>;
}

type Text = string | null;

// What the SQL functions raise.
const STALE = "TM001";
const REWOUND = "TM002";

const COUNTED_PER_MS = 50;
const MAX_COUNT_MS = 3_600_000;

/** Makes the {@link OrderedLog} over a schema that has the objects of `orderSql` and `readsSql`. */
export function orderedLog(sql: Client, schemaName: string, guard: SchemaGuard): OrderedLog {
  const schema = identifier(String(schemaName));
  const pageText = `select * from ${schema}.read_page($1::bigint, $2, $3::bigint, $4, $5::bigint,
    $6, $7, $8::text[], $9, $10, $11::bigint, $12::bigint)`;
  const reading = new Map<string, Promise<Result<EventRow[], AccessError>>>();
  let taking: Promise<unknown> = Promise.resolve();
  let next: Promise<Result<Horizon, AccessError>> | undefined;

  /** `counted` is how many events the statement may have to count, which takes its time. */
  async function select<Row = Text[]>(
    doing: string,
    text: string,
    parameters: Parameter[] = [],
    counted = 0,
  ): Promise<Result<Row[], AccessError>> {
    const ready = await guard();
    if (ready.isErr()) return err(ready.error);
    const deadlineMs = DEADLINE_MS + Math.min(Math.floor(counted / COUNTED_PER_MS), MAX_COUNT_MS);
    const rows = await ask(doing, query(sql, text, parameters).values(), deadlineMs);
    if (rows.isErr() && rows.error.code === "DEADLINE") dropSilent(sql);
    return rows as Result<unknown, AccessError> as Result<Row[], AccessError>;
  }

  async function takeHorizon(): Promise<Result<Horizon, AccessError>> {
    const rows = await select("find the horizon", `select * from ${schema}.horizon()`);
    return rows.map(([[epoch, head, headId, position, eventId]]) => ({
      position: Number(position),
      eventId,
      head: { position: Number(head), eventId: headId },
      epoch: epoch as string,
    }));
  }

  // Callers share the next query, never the running one: its snapshot may lack their append.
  const horizon: Source["horizon"] = () =>
    next ??= taking.then(() => (next = undefined, taking = takeHorizon()));

  async function page(
    { after, horizon, filter, maxEvents, maxBytes }: PageRequest,
    afterEpoch: string | null,
  ): Promise<Result<Page | "Stale", AccessError>> {
    const usable = check(
      filterProblem(filter),
      integerProblem("maxEvents", maxEvents, 1, Number.MAX_SAFE_INTEGER),
      integerProblem("maxBytes", maxBytes, 1, Number.MAX_SAFE_INTEGER),
    );
    if (usable.isErr()) return err(usable.error);
    const { epoch } = horizon;
    const parameters = [
      ...[after.position, after.eventId, after.count, afterEpoch],
      ...[horizon.position, horizon.eventId, epoch],
      ...[...filterParameters(filter), maxEvents, maxBytes],
    ];
    // Whoever sent the same request did so after that horizon was taken, so the answer is the same.
    const key = JSON.stringify(parameters);
    let shared = reading.get(key);
    if (shared === undefined) {
      const counted = afterEpoch === epoch ? 0 : after.count;
      shared = select<EventRow>("read events", pageText, parameters, counted)
        .finally(() => reading.delete(key));
      reading.set(key, shared);
    }
    const rows = await shared;
    if (rows.isErr()) return codeIs(STALE, rows.error) ? ok("Stale") : err(rows.error);
    const events = rows.value.map(eventIn);
    const last = events.at(-1);
    if (last === undefined) return ok({ events, end: { ...after, epoch } });
    if (last.type === null) events.pop();
    const { position, id: eventId, count } = last;
    return ok({ events, end: { position, eventId, count, epoch } });
  }

  async function seek(target: number): Promise<Result<Cursor, AccessError>> {
    const taken = await horizon();
    if (taken.isErr()) return err(taken.error);
    const { position, eventId, epoch } = taken.value;
    const limit = Math.min(target, position);
    const rows = await select(
      "find a position",
      `select * from ${schema}.seek($1::bigint, $2::bigint, $3, $4)`,
      [limit, position, eventId, epoch],
      limit,
    );
    if (rows.isErr() && codeIs(STALE, rows.error)) return seek(target);
    return rows.map(([[at, eventId, count]]) => (
      { position: Number(at), eventId, count: Number(count), epoch }
    ));
  }

  const firstDifference: Source["firstDifference"] = async (a, b, through) => {
    const usable = check(filterProblem(a), filterProblem(b));
    if (usable.isErr()) return err(usable.error);
    for (let after = 0;;) {
      const rows = await select<EventRow>(
        "compare two selections",
        `select * from ${schema}.first_difference($1::bigint, $2::bigint,
           $3::text[], $4, $5, $6::text[], $7, $8)`,
        [after, through, ...filterParameters(a), ...filterParameters(b)],
      );
      if (rows.isErr()) return err(rows.error);
      const found = eventIn(rows.value[0]);
      if (found.type !== null) return ok(refOf(found));
      if (found.position <= after) return ok(null);
      after = found.position;
    }
  };

  return {
    horizon,
    seek,
    firstDifference,
    watch: wakeupListener(sql, schemaName),
    read: async (request) =>
      (await page(request, request.after.epoch)).mapErr((error): AccessError | SourceRewound =>
        codeIs(REWOUND, error) ? sourceRewound(request.after) : error
      ),
    readAfter: (position, request) =>
      page({ ...request, after: { position, eventId: null, count: 0, epoch: "" } }, null),
    storeId: async () =>
      (await select("identify the store", `select id from ${schema}.store`))
        .map((rows) => String(rows[0]?.[0])),
    blocker: async () =>
      (await select("find the open append", blockerText(schema))).map(([row]) =>
        row === undefined
          ? null
          : { pid: numberOrNull(row[0]), ageMs: numberOrNull(row[1]), name: row[2] || null }
      ),
  };
}

// A prepared transaction has no backend. Its lock on its own id leads to its name.
function blockerText(schema: string): string {
  return `select a.pid,
      round(date_part('epoch', clock_timestamp() - coalesce(s.xact_start, p.prepared)) * 1000),
      coalesce(s.application_name, p.gid)
    from (select * from ${schema}.announcements order by position limit 1) a
    left join pg_stat_activity s on s.pid = a.pid
    left join (pg_locks l join pg_prepared_xacts p on p.transaction = l.transactionid)
      on a.pid is null and l.virtualtransaction = a.virtualtransaction`;
}

function codeIs(code: string, error: AccessError): boolean {
  return error.kind === "Database" && error.code === code;
}

function numberOrNull(text: Text): number | null {
  return text === null ? null : Number(text);
}
