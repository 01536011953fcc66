import { err, ok, type Result } from "neverthrow";
import { checkProjector } from "../core/check_projector.ts";
import { check, choiceProblem, integerProblem } from "../core/checks.ts";
import { quote } from "../core/describe.ts";
import {
  type AccessError,
  configuration,
  type ConfigurationError,
  type LeadershipBusy,
  type LeadershipLost,
} from "../core/errors.ts";
import type { Halt } from "../core/halt.ts";
import { laneCount } from "../core/lanes.ts";
import { notify, type Observer } from "../core/observer.ts";
import type { Projector } from "../core/projector.ts";
import { ask } from "../postgres/ask.ts";
import { databaseError } from "../postgres/database_error.ts";
import { evictSilent } from "../postgres/evict_silent.ts";
import {
  type GuardedConnection,
  guardedConnection,
  guardSettings,
  SILENCE_TIMEOUT_MS,
} from "../postgres/guarded_connection.ts";
import { identifier, query, type Queryable } from "../postgres/query.ts";
import type { Destination } from "./destination.ts";

/** How a runner comes to lead. */
export interface LeadershipOptions {
  /** Where the projector writes. */
  readonly destination: Destination;
  /**
   * `"session"`, the default, holds an advisory lock and writes nothing while idle. `"lease"`
   * renews a row instead, and so works through a connection pooler.
   */
  readonly leadership?: "session" | "lease";
  /** How long a frozen or cut-off leader keeps others out, and a lease lasts. Default 20,000. */
  readonly leadershipTimeoutMs?: number;
  /** Hears what happens. */
  readonly observer?: Observer;
}

/** One term as the only runner of a projector's lane, on a connection of its own. */
export interface Leader {
  /** What it leads. */
  readonly projector: Projector;
  /** Which lane, counting from 0. */
  readonly lane: number;
  /** Where the projector writes. */
  readonly destination: Destination;
  /** Names this term. Every fenced transaction proves that it still stands. */
  readonly term: string;
  /** The connection that holds the term. Its `lost` signal aborts when the term ends. */
  readonly connection: GuardedConnection;
  /** Ends the term, leaving `halt` for status to show. It never fails, and is safe to repeat. */
  release(halt?: Halt): Promise<void>;
}

const MIN_TIMEOUT_MS = 200;
const RELEASE_DEADLINE_MS = 2000;

/** Becomes the leader of one lane of a projector, or says who is. It does not wait. */
export async function takeLeadership(
  projector: Projector,
  options: LeadershipOptions & { readonly lane?: number },
): Promise<Result<Leader, AccessError | LeadershipBusy>> {
  const valid = checkProjector(projector)
    .andThen(() => checkLeadership(options))
    .andThen(() => check(integerProblem("lane", options.lane, 0, laneCount(projector) - 1)));
  const usable = valid.isErr() ? valid : await options.destination.ready();
  if (usable.isErr()) return err(usable.error);

  const { destination, observer, lane = 0, leadershipTimeoutMs = SILENCE_TIMEOUT_MS } = options;
  const schema = identifier(destination.schema);
  const term = crypto.randomUUID();
  const ids = [projector.name, lane, term];
  const connection = guardedConnection(destination.sql, {
    timeoutMs: leadershipTimeoutMs,
    async whileIdle(sql) {
      const keep = `select where ${schema}.keep_leadership($1, $2::int, $3::uuid)`;
      return (await query(sql, keep, ids)).length > 0;
    },
  });
  const report = (change: "Taken" | "Released" | "Lost"): void => {
    const consumer = { kind: "projector", name: projector.name, lane } as const;
    observer && notify(observer, { kind: "Leadership", consumer, change });
  };

  async function take(tx: Queryable): Promise<Result<void, ConfigurationError | LeadershipBusy>> {
    const bySession = options.leadership !== "lease";
    if (bySession && await isPooled(tx)) return err(pooled(projector.name));
    const [{ taken }] = await query(
      tx,
      `select ${schema}.take_leadership($1, $2::int, $3::uuid, $4::boolean, $5::int) as taken
       ${bySession ? `, ${guardSettings(leadershipTimeoutMs, "session")}` : ""}`,
      [...ids, bySession, leadershipTimeoutMs],
    );
    if (taken === "t") return ok();
    const [holder] = await query(
      tx,
      `select l.pid, (${evictSilent("l.pid", "l.timeout_ms")}) from ${schema}.leadership l
       where l.projector = $1 and l.lane = $2::int`,
      [projector.name, lane],
    );
    return err(leadershipBusy(projector.name, holder?.pid ?? null));
  }

  async function end(halt: Halt | undefined): Promise<void> {
    const lost = connection.lost.aborted;
    const release = query(
      lost ? destination.sql : connection.sql,
      `update ${schema}.leaders set term = null, lease_until = null, halt = $4::json
       where projector = $1 and lane = $2::int and term = $3::uuid`,
      [...ids, halt === undefined ? null : JSON.stringify(halt)],
    );
    await Promise.all([
      ask("release leadership", release, RELEASE_DEADLINE_MS),
      // Closing frees the lock too, but maybe only after the next runner has asked for it.
      lost || options.leadership === "lease" ||
      ask("unlock", query(connection.sql, "select pg_advisory_unlock_all()"), RELEASE_DEADLINE_MS),
    ]);
    await connection.close();
    report(lost ? "Lost" : "Released");
  }

  const taken = await connection.transaction(take);
  if (taken.isErr()) {
    await connection.close();
    const failure = taken.error;
    if (failure.kind === "Refused") return err(failure.error);
    return err(databaseError(`lead projector ${quote(projector.name)}`, failure.cause));
  }
  report("Taken");
  let ending: Promise<void> | undefined;
  const release = (halt?: Halt): Promise<void> => ending ??= end(halt);
  return ok({ projector, lane, destination, term, connection, release });
}

/** Checks the options that say how to lead. */
export function checkLeadership(options: LeadershipOptions): Result<void, ConfigurationError> {
  return check(
    typeof options?.destination?.ready === "function"
      ? undefined
      : "destination must be what projectionStore(sql) gives.",
    choiceProblem("leadership", options?.leadership, ["session", "lease"]),
    integerProblem("leadershipTimeoutMs", options?.leadershipTimeoutMs, MIN_TIMEOUT_MS),
  );
}

/** Builds the error for a term that has ended under its runner. */
export function leadershipLost(name: string, cause?: unknown): LeadershipLost {
  const message = `This runner no longer leads projector ${quote(name)}: its connection was ` +
    "lost, another runner took over, or the projector was rebuilt. Nothing was applied twice, " +
    "and a new run goes on from its progress.";
  return { kind: "LeadershipLost", message, cause };
}

/** Builds the error for a projector that another runner leads, from backend `pid` or by lease. */
export function leadershipBusy(name: string, pid: string | null): LeadershipBusy {
  const holder = pid === null ? "holds its lease" : `holds its lock, on backend ${pid}`;
  const message = `Projector ${quote(name)} already has a leader, which ${holder}. Stop that ` +
    "runner, or stand by for it with superviseProjections.";
  return { kind: "LeadershipBusy", message };
}

// A pooler makes up the backend id that it announces on connecting. Asking before the lock is
// taken means that none is ever left behind on a server connection that others go on to use.
async function isPooled(tx: Queryable): Promise<boolean> {
  const rows = await query(tx, "select pg_backend_pid() as pid");
  return Number(rows[0].pid) !== rows.state.pid;
}

function pooled(name: string): ConfigurationError {
  return configuration(
    `Projector ${quote(name)} cannot lead by session lock, because its destination is behind a ` +
      'connection pooler, which may give the session to others. Pass leadership: "lease", or ' +
      "connect to the server directly.",
  );
}
