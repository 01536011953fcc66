import { sleep } from "../../postgres/alarm.ts";
import { query, type Queryable } from "../../postgres/query.ts";

/** An open transaction that holds a snapshot. */
export interface SnapshotHolder {
  readonly pid: string;
  readonly transaction: string;
}

// Any role may see these columns. Transactions are told apart by their virtual ids, because one
// long write anywhere in the cluster makes the newest snapshot's xmin look old. Vacuum reads no
// model, and a backend that waits for this one is a runner held at its progress row.
const HOLDERS =
  `select pid, virtualxid as transaction from pg_stat_activity join pg_locks using (pid)
  where datname = current_database() and usesysid is not null and backend_xmin is not null
    and locktype = 'virtualxid' and virtualxid = virtualtransaction and pid <> pg_backend_pid()
    and pid not in (select pid from pg_stat_progress_vacuum)
    and pg_backend_pid() <> all (pg_blocking_pids(pid))`;

const MAX_POLL_MS = 100;

/**
 * Waits for the snapshots that exist now, or for those of `holders`, to go, and gives the ones left
 * after `patienceMs`. Names are looked up outside of snapshots, so after a swap an old one finds
 * the new tables, with only the rows that they had when it was taken.
 */
export async function outlastSnapshots(
  sql: Queryable,
  patienceMs: number,
  signal: AbortSignal | undefined,
  holders?: readonly SnapshotHolder[],
): Promise<readonly SnapshotHolder[]> {
  const deadline = performance.now() + patienceMs;
  let left = holders;
  for (let pause = 1;; pause = Math.min(2 * pause, MAX_POLL_MS)) {
    await query(sql, "select pg_stat_clear_snapshot()");
    const now = await query<SnapshotHolder>(sql, HOLDERS);
    const open = new Set(now.map(({ transaction }) => transaction));
    left = (left ?? now).filter(({ transaction }) => open.has(transaction));
    if (left.length === 0 || signal?.aborted || performance.now() > deadline) return left;
    await sleep(pause, signal);
  }
}

/** Says whom a swap is waiting for. */
export function describeHolders([{ pid }]: readonly SnapshotHolder[]): string {
  return `backend ${pid} has a snapshot in which the new tables are not complete`;
}
