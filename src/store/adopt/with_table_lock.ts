import { err, ok, type Result } from "neverthrow";
import { type TableBusy, tableBusy } from "../../core/adoption.ts";
import { quote } from "../../core/describe.ts";
import type { DatabaseError } from "../../core/errors.ts";
import type { Blocker } from "../../core/source.ts";
import { sleep } from "../../postgres/alarm.ts";
import { ask } from "../../postgres/ask.ts";
import { databaseError } from "../../postgres/database_error.ts";
import type { GuardedConnection } from "../../postgres/guarded_connection.ts";
import { identifier, query } from "../../postgres/query.ts";
import type { Adoption } from "./adoption_state.ts";

/** How long to keep trying for the table's lock. */
export interface LockOptions {
  /** Default 5,000. However long this is, writers queue behind one try for 200 ms at most. */
  readonly giveUpAfterMs?: number;
}

const GIVE_UP_AFTER_MS = 5_000;
const WRITERS_WAIT_MS = 200;
const PAUSE_MS = 300;
// Autovacuum gives way to a lock that has waited for deadlock_timeout, a second by default.
const HARMLESS_WAIT_MS = 1_500;
const LOCK_FAILURES = ["55P03", "40P01"];

// A prepared transaction has no backend. Its lock on its own id leads to its name.
const HOLDER = `
  select json_build_object('pid', l.pid,
    'name', coalesce(nullif(s.application_name, ''), p.gid, s.backend_type),
    'ageMs', round(date_part('epoch', now() - coalesce(s.xact_start, p.prepared)) * 1000)) as holder
  from pg_locks l left join pg_stat_activity s on s.pid = l.pid
  left join (pg_locks own join pg_prepared_xacts p on p.transaction = own.transactionid)
    on l.pid is null and own.virtualtransaction = l.virtualtransaction
  where l.relation = to_regclass($1) and l.granted
    and l.database = (select oid from pg_database where datname = current_database())
    and ($2 = 'detach' or l.mode not in ('AccessShareLock', 'RowShareLock'))
  order by coalesce(s.xact_start, p.prepared) limit 1`;

/** Runs SQL in a transaction of its own, free of the role's time-outs, and gives its last row. */
export async function runScript(
  connection: GuardedConnection,
  doing: string,
  script: string,
): Promise<Result<string[], DatabaseError>> {
  const done = await connection.transaction<string[], never>(async (tx) => {
    await tx.unsafe("set local statement_timeout = 0; set local lock_timeout = 0");
    return ok((await tx.unsafe(script).values())[0] as string[]);
  });
  return done.mapErr((failure) => databaseError(doing, "cause" in failure && failure.cause));
}

/** Runs `before`, and attaches or detaches the triggers, in one transaction or not at all. */
export async function withTableLock(
  { sql, schema, layout }: Adoption,
  connection: GuardedConnection,
  change: "attach" | "detach",
  { giveUpAfterMs = GIVE_UP_AFTER_MS }: LockOptions,
  before = "",
): Promise<Result<unknown, DatabaseError | TableBusy>> {
  // The commit is in the same message, so writers never wait for this process or its network.
  const script = `set local lock_timeout = ${HARMLESS_WAIT_MS};
    ${before}
    select ${identifier(schema)}.${change}(${WRITERS_WAIT_MS}); commit and chain`;
  const doing = `${change} the triggers of table ${quote(layout.table)}`;
  const deadline = performance.now() + giveUpAfterMs;
  for (;;) {
    const done = await runScript(connection, doing, script);
    if (done.isOk() || !LOCK_FAILURES.includes(done.error.code)) return done;
    if (performance.now() >= deadline) break;
    await sleep(PAUSE_MS, connection.lost);
  }
  const rows = await ask("find the lock's holder", query(sql, HOLDER, [layout.table, change]));
  const blocker: Blocker | null = JSON.parse(rows.unwrapOr([])[0]?.holder ?? "null");
  return err(tableBusy(layout.table, giveUpAfterMs, blocker));
}
