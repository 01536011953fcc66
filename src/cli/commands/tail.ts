import { err, ok, type Result, safeTry } from "neverthrow";
import { check } from "../../core/checks.ts";
import { type Filter, filterProblem } from "../../core/selection.ts";
import {
  type Cursor,
  type Horizon,
  needsRead,
  PAGE_BYTES,
  type Source,
} from "../../core/source.ts";
import { alarm, unlessAborted } from "../../postgres/alarm.ts";
import { ask } from "../../postgres/ask.ts";
import type { EventLog } from "../../postgres/event_log.ts";
import { identifier, query } from "../../postgres/query.ts";
import { filterParameters } from "../../store/sql_values.ts";
import { eventLine } from "../event_line.ts";
import type { Failure, Running } from "../failure.ts";
import type { Session } from "../session.ts";
import { stopSignal } from "../stop_signal.ts";
import { print, warn } from "../terminal.ts";

interface TailOptions {
  readonly lines: number;
  readonly after?: number;
  readonly follow?: boolean;
  readonly type?: string[];
  readonly prefix?: string;
  readonly pattern?: string;
  readonly json?: boolean;
}

/** Prints the events up to a horizon that it has not printed yet. */
type PrintThrough = (horizon: Horizon) => Promise<Result<"Done" | "Stale" | "Unheard", Failure>>;

const PAGE_EVENTS = 1000;
const POLL_MS = 1000;
const HELD_POLL_MS = 100;
// A filter that takes few events has the whole log to search.
const SEARCH_DEADLINE_MS = 600_000;

/** Prints the last events of the log, and with `follow` each later one, in position order. */
export function tail(session: Session, options: TailOptions): Running {
  return safeTry<void, Failure>(async function* () {
    const { prefix, pattern, after = 0 } = options;
    const streams = pattern !== undefined
      ? { pattern }
      : prefix !== undefined
      ? { prefix }
      : undefined;
    const filter = { types: options.type, streams };
    yield* check(filterProblem(filter));
    const store = yield* await session.store();
    const source = store.source("tail");
    const horizon = yield* await source.horizon();
    const start = yield* await findStart(store, horizon, filter, options);
    // Only a cursor that has counted the log can tell a later restart from a loss of events.
    let cursor = options.follow ? yield* await source.seek(start.position) : start;

    const printThrough: PrintThrough = async (horizon) => {
      while (needsRead(cursor, horizon)) {
        const limits = { maxEvents: PAGE_EVENTS, maxBytes: PAGE_BYTES };
        const page = await source.read({ after: cursor, horizon, filter, ...limits });
        if (page.isErr()) return err(page.error);
        if (page.value === "Stale") return ok("Stale");
        const events = page.value.events.filter(({ position }) => position > after);
        if (!await print(events.map((event) => eventLine(event, options.json)))) {
          return ok("Unheard");
        }
        cursor = page.value.end;
        if (cursor.position >= horizon.position) break;
      }
      return ok("Done");
    };

    if (options.follow) return await follow(source, printThrough);
    const printed = yield* await printThrough(horizon);
    if (printed === "Stale") {
      return err({ kind: "Stale", message: "The server restarted during the read. Try again." });
    }
    if (horizon.head.position > horizon.position) {
      warn(`Events after position ${horizon.position} wait behind an append that is still open.`);
    }
    return ok();
  });
}

async function follow(source: Source, printThrough: PrintThrough): Promise<Result<void, Failure>> {
  const signal = stopSignal({ quiet: true });
  const wake = alarm();
  const unwatch = source.watch(wake.ring);

  async function loop(): Promise<Result<void, Failure>> {
    for (let failing = false; !signal.aborted;) {
      const horizon = await source.horizon();
      const printed = horizon.isErr() ? err(horizon.error) : await printThrough(horizon.value);
      if (printed.isOk() && printed.value === "Unheard") break;
      if (printed.isErr()) {
        const { error } = printed;
        if (!("transient" in error && error.transient)) return err(error);
        if (!failing) warn(`${error.message} Trying again.`);
      }
      failing = printed.isErr();
      // A rollback sends no wake-up.
      const held = horizon.isOk() && horizon.value.head.position > horizon.value.position;
      await wake.wait(held ? HELD_POLL_MS : POLL_MS, signal);
    }
    return ok();
  }

  return await unlessAborted(loop(), signal).finally(unwatch) ?? ok();
}

/** Gives a cursor just before the first event to print. Its count means nothing. */
async function findStart(
  { sql, schema }: EventLog,
  { position, epoch }: Horizon,
  filter: Filter,
  { lines, after }: TailOptions,
): Promise<Result<Cursor, Failure>> {
  const [through, selected, skipped] = after === undefined
    ? [position, filter, lines]
    : [Math.min(after, position), {}, 0];
  const pending = query(
    sql,
    `select e.position, e.id::text as id from ${identifier(schema)}.events e
     where e.position <= $1::bigint
       and ($3::text[] is null or e.type collate "C" = any($3::text[]))
       and ($4 is null or starts_with(e.stream collate "C", $4))
       and ($5 is null or e.stream collate "C" ~ $5)
     order by e.position desc offset $2::bigint limit 1`,
    [through, skipped, ...filterParameters(selected)],
  );
  return (await ask("find the last events", pending, SEARCH_DEADLINE_MS)).map(([row]) => (
    { position: Number(row?.position ?? 0), eventId: row?.id ?? null, count: 0, epoch }
  ));
}
