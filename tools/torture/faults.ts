import { setTimeout as sleep } from "node:timers/promises";
import type { Cluster } from "./cluster.ts";
import type { Role, Worker } from "./crew.ts";
import type { Takeovers } from "./takeovers.ts";

/** What there is to break. */
export interface Targets {
  readonly source: Cluster;
  readonly destination: Cluster;
  readonly workers: readonly Worker[];
  readonly takeovers: Takeovers;
}

/** One kind of fault. */
export interface Fault {
  /** Its share of all faults. */
  readonly weight: number;
  /** Faults with the same victim take turns. */
  readonly victim: unknown;
  /** Gives whether it landed, once the victim is back at work. `chance` is from 0 to 1,000. */
  strike(chance: number): Promise<boolean>;
}

/** How long a silent leader or subscriber keeps others out while faults are injected. */
export const TIMEOUT_MS = 1500;

/** How long a fault waits for work to land on. After that it is called off, and is not counted. */
const PATIENCE_MS = 1000;

const WORKERS = "^(writer|runner|subscriber|rebuilder)-";

/** Every kind of fault, by name. */
export function faultsOn(targets: Targets): Record<string, Fault> {
  const { source, destination, workers, takeovers } = targets;

  const on = (victim: unknown, weight: number, strike: Fault["strike"]): Fault => (
    { victim, weight, strike }
  );

  // The role is the victim, so that one of its workers is always there to take over.
  const onWorker = (role: Role, weight: number, strike: typeof freeze): Fault =>
    on(role, weight, async (chance) => {
      const cluster = role === "runner" || role === "rebuilder" ? destination : source;
      const names = await inFlight(cluster, `^${role}-`);
      const busy = workers.filter(({ name }) => names.includes(name));
      if (busy.length > 0) await strike(busy[chance % busy.length], chance);
      return busy.length > 0;
    });

  async function kill(worker: Worker): Promise<void> {
    takeovers.struck(worker.name, "killed");
    await worker.kill();
    await worker.start();
  }

  async function freeze(worker: Worker, chance: number): Promise<void> {
    // A frozen writer holds the horizon, so a long freeze would only leave the consumers idle.
    const longestMs = worker.role === "writer" ? 500 : 2 * TIMEOUT_MS;
    takeovers.struck(worker.name, "frozen");
    worker.signal("SIGSTOP");
    await sleep(longestMs * chance / 1000);
    worker.signal("SIGCONT");
    takeovers.thawed(worker.name);
  }

  const dropReply = ({ proxy }: Cluster, weight: number, match?: string): Fault =>
    on(proxy, weight, () => proxy.dropReply(match, AbortSignal.timeout(PATIENCE_MS)));

  function onCluster(name: string, cluster: Cluster): Record<string, Fault> {
    const busy = async (): Promise<boolean> => (await inFlight(cluster, WORKERS)).length > 0;
    return {
      [`backend terminated, ${name}`]: on(cluster, 24, (n) => terminate(cluster, n)),
      [`COMMIT reply dropped, ${name}`]: dropReply(cluster, 20),
      [`all connections cut, ${name}`]: on(
        cluster.proxy,
        2,
        async () => await busy() && (cluster.proxy.cut(), true),
      ),
      [`server crashed, ${name}`]: on(cluster, 3, () => cluster.crash(busy)),
      [`standby promoted, ${name}`]: on(cluster, 1, () => cluster.failOver(busy)),
    };
  }

  return {
    "SIGKILL, writer": onWorker("writer", 8, kill),
    "SIGKILL, runner": onWorker("runner", 20, kill),
    "SIGKILL, subscriber": onWorker("subscriber", 8, kill),
    "SIGKILL, rebuilder": onWorker("rebuilder", 4, kill),
    "SIGSTOP, writer": onWorker("writer", 10, freeze),
    "SIGSTOP, runner": onWorker("runner", 24, freeze),
    "SIGSTOP, subscriber": onWorker("subscriber", 10, freeze),
    "SIGSTOP, rebuilder": onWorker("rebuilder", 4, freeze),
    "append reply dropped, source": dropReply(source, 20, ".append_"),
    ...onCluster("source", source),
    ...onCluster("destination", destination),
  };
}

/** Waits for workers whose name matches to have a transaction that has written, and names them. */
async function inFlight(cluster: Cluster, pattern: string): Promise<string[]> {
  const rows = await soon(() =>
    cluster.sql`
      select application_name from pg_stat_activity
      where application_name ~ ${pattern} and backend_xid is not null`
  );
  return rows.map((row) => row.application_name);
}

/** Ends one of the workers' backends that is in a statement or a transaction. */
async function terminate(cluster: Cluster, chance: number): Promise<boolean> {
  const rows = await soon(() =>
    cluster.sql`
      select from (
        select pid from pg_stat_activity where application_name ~ ${WORKERS} and state <> 'idle'
        order by hashint4(pid + ${chance}::int) limit 1
      ) chosen where pg_terminate_backend(pid)`
  );
  return rows.length > 0;
}

async function soon<Row>(ask: () => Promise<readonly Row[]>): Promise<readonly Row[]> {
  for (const deadline = performance.now() + PATIENCE_MS; performance.now() < deadline;) {
    // Another fault may have the server down.
    const rows = await ask().catch(() => []);
    if (rows.length > 0) return rows;
    await sleep(5);
  }
  return [];
}
