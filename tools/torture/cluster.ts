import postgres from "postgres";
import { type FaultProxy, type LocalServer, startProxy, startServer } from "../faults/mod.ts";
import { until } from "../until.ts";

/** A durable server, which workers reach at one address however often it is replaced. */
export interface Cluster extends AsyncDisposable {
  readonly proxy: FaultProxy;
  /** The run's own client, which goes straight to the current primary. */
  readonly sql: postgres.Sql;
  /** Crashes the primary once `when` gives true, and recovers it. Gives whether it did. */
  crash(when: () => Promise<boolean>): Promise<boolean>;
  /** The same, but promotes a synchronous standby in its place. */
  failOver(when: () => Promise<boolean>): Promise<boolean>;
}

// Frequent checkpoints keep recovery short, and syncfs spares it a flush of each file.
const settings = {
  max_wal_size: "128MB",
  wal_keep_size: "128MB",
  ...(Deno.build.os === "linux" && { recovery_init_sync_method: "syncfs" }),
};

/** Starts a {@link Cluster}. */
export async function startCluster(): Promise<Cluster> {
  let primary = await startServer({ settings });
  let sql = connect(primary);
  let standby: LocalServer | undefined;
  const proxy = await startProxy(primary);

  // Commits from before the standby was synchronous, and those whose wait for it was cut short, are
  // visible without it. Losing one would rewind the log, which no consumer can make good.
  async function catchUp(): Promise<void> {
    await sql`checkpoint`; // It is the checkpointer that tells backends to wait.
    const [{ lsn }] = await sql`select pg_current_wal_flush_lsn() as lsn`;
    await until(
      () => sql`select from pg_stat_replication where flush_lsn >= ${lsn}::pg_lsn`,
      "the standby to catch up",
    );
  }

  async function replace(next: () => Promise<LocalServer>): Promise<true> {
    await primary.crash();
    const [old, current] = [sql, await next()];
    [primary, sql] = [current, connect(current)];
    proxy.retarget(primary);
    await old.end({ timeout: 0 });
    return true;
  }

  return {
    proxy,
    get sql() {
      return sql;
    },
    crash: async (when) => await when() && await replace(() => primary.start().then(() => primary)),
    async failOver(when) {
      const [old, heir] = [primary, standby ??= await primary.standby({ synchronous: true })];
      await catchUp();
      if (!await when()) return false;
      await replace(() => heir.promote().then(() => heir));
      standby = undefined;
      await old[Symbol.asyncDispose]();
      return true;
    },
    async [Symbol.asyncDispose]() {
      await sql.end({ timeout: 0 });
      await Promise.all([proxy, primary, standby].map((each) => each?.[Symbol.asyncDispose]()));
    },
  };
}

function connect({ url }: LocalServer): postgres.Sql {
  return postgres(url, { max: 4, backoff: () => 0.2, onnotice() {} });
}
