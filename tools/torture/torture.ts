import { setTimeout as sleep } from "node:timers/promises";
import { eventStore, projectionStore } from "@tidemark/postgres";
import type { Violation } from "./checker.ts";
import { startCluster } from "./cluster.ts";
import { type Crew, crew, type Role, type Worker } from "./crew.ts";
import { faultsOn, TIMEOUT_MS } from "./faults.ts";
import { audit, type Findings, inspect, lagging, type Servers } from "./inspect.ts";
import { models, tableSql } from "./models.ts";
import type { Orders, Receipt } from "./protocol.ts";
import { seeded } from "./random.ts";
import type { Sabotage } from "./sabotage.ts";
import { storm } from "./storm.ts";
import { type Takeovers, takeovers } from "./takeovers.ts";
import { timeTakeovers } from "./time_takeovers.ts";

/** What a run is to do. */
export interface Plan {
  readonly seed: number;
  readonly faults: number;
  readonly events: number;
  /** Rounds of takeovers at default settings. */
  readonly takeovers: number;
  readonly sabotage?: Sabotage;
}

/** What a run did and found. */
export interface Outcome extends Findings {
  readonly landed: ReadonlyMap<string, number>;
  readonly inStorm: Takeovers["times"];
  readonly atDefaults: Takeovers["times"];
}

// The writers keep to a pace that leaves each fault this long, or else to the most that two cores
// can project.
const MS_PER_FAULT = 200;
const MAX_EVENTS_PER_SECOND = 6000;
const STALL_MS = 60_000;

const trickle = (): Partial<Orders> => ({ eventsPerSecond: 300 });
const rebuilt = models.filter((model) => model.rebuilt).map(({ name }) => name);

/** Runs the whole torture, and removes its processes, servers and files however that ends. */
export async function torture(plan: Plan, interrupted: AbortSignal): Promise<Outcome> {
  await using stack = new AsyncDisposableStack();
  const folder = stack.adopt(
    await Deno.makeTempDir({ prefix: "tidemark-torture-" }),
    (path) => Deno.remove(path, { recursive: true }),
  );
  const [source, destination] = await Promise.all(
    [0, 1].map(async () => stack.use(await startCluster())),
  );
  const servers = { source, destination };
  await install(servers);
  await plan.sabotage?.remove(servers);

  const receipts: Receipt[] = [];
  const early: Violation[] = [];
  const landed = new Map<string, number>();
  const tally = { acknowledged: 0, resends: 0, rebuilds: 0 };
  const [inStorm, atDefaults] = [takeovers(), takeovers()];
  const broke = new AbortController();
  const signal = AbortSignal.any([interrupted, broke.signal]);
  const found = (violation: Violation): void => (early.push(violation), broke.abort());
  let clock = inStorm;

  const urls = { source: source.proxy.url, destination: destination.proxy.url };
  const orders = { ...urls, seed: plan.seed, folder, timeoutMs: TIMEOUT_MS };
  const hired = stack.use(crew(orders, (report, worker) => {
    clock.hear(report, worker);
    if (report.kind === "Stored" || report.kind === "Refused") receipts.push(report);
    if (report.kind === "Stored") tally.acknowledged += report.ids.length;
    if (report.kind === "Resent") tally.resends++;
    if (report.kind === "Rebuilt") tally.rebuilds++;
    if (report.kind === "Broke") found({ kind: "worker", message: `${worker}: ${report.message}` });
  }));
  const workers = await hireAll(hired, plan, () => tally.rebuilds);
  const stop = (...roles: Role[]): Promise<unknown> =>
    Promise.all(
      workers.filter(({ role }) => roles.includes(role)).map((each) =>
        signal.aborted ? each.kill() : each.stop()
      ),
    );

  const watch = new AbortController();
  stack.defer(() => watch.abort());
  const watching = (async () => {
    for (let tick = 1; !signal.aborted && !watch.signal.aborted; tick++) {
      (await audit(servers).catch(() => [])).forEach(found);
      const faults = [...landed.values()].reduce((sum, count) => sum + count, 0);
      if (tick % 40 === 0) console.error(`${faults} faults, ${tally.acknowledged} events …`);
      await sleep(250);
    }
  })();

  const faults = Object.entries(faultsOn({ ...servers, workers, takeovers: inStorm }))
    .filter(([kind]) => plan.sabotage?.faults.includes(kind) ?? true);
  await storm({
    faults: Object.fromEntries(faults),
    random: seeded(`${plan.seed}`),
    count: plan.faults,
    share: () => tally.acknowledged / plan.events,
    landed,
    signal,
  }).catch((error) => found({ kind: "worker", message: error.message }));

  // No consumer is restarted until all have caught up, so one that a fault left stuck is found out.
  await stop("writer");
  workers.push(await hired.hire("writer", "deno", trickle));
  const settle = (waitingFor: () => Promise<string[]>): Promise<void> =>
    whileMoving(waitingFor, signal).catch(({ message }) => found({ kind: "worker", message }));
  await settle(() =>
    Promise.resolve(rebuilt.slice(tally.rebuilds).map((name) => `the rebuild of ${name}`))
  );
  interrupted.throwIfAborted();
  await stop("writer", "rebuilder");
  await settle(() => lagging(servers));
  interrupted.throwIfAborted();

  if (plan.takeovers > 0 && !signal.aborted) {
    await stop("runner");
    clock = atDefaults;
    const writer = await hired.hire("writer", "node", trickle);
    for (let round = 0; round < plan.takeovers; round++) {
      await timeTakeovers(hired, clock, round, interrupted);
    }
    await Promise.all([writer.stop(), hired.hire("runner", "node")]);
    await settle(() => lagging(servers));
  }
  watch.abort();
  await watching;
  // A run that broke still gets to its end if it can, so that the checker sees final models.
  if (broke.signal.aborted) {
    await whileMoving(() => lagging(servers), interrupted, 3000).catch(() => {});
  }
  interrupted.throwIfAborted();
  await hired[Symbol.asyncDispose]();

  const { violations, counts } = await inspect(servers, folder, receipts);
  return {
    violations: [...early, ...violations],
    counts: { ...counts, ...tally },
    landed,
    inStorm: inStorm.times,
    atDefaults: atDefaults.times,
  };
}

async function install({ source, destination }: Servers): Promise<void> {
  for (const part of [eventStore(source.sql), projectionStore(destination.sql)]) {
    const migrated = await part.migrate();
    if (migrated.isErr()) throw new Error(migrated.error.message);
  }
  for (const model of models) await destination.sql.unsafe(tableSql(model));
}

function hireAll(hired: Crew, plan: Plan, rebuilds: () => number): Promise<Worker[]> {
  const pace = Math.min(plan.events / plan.faults * 1000 / MS_PER_FAULT, MAX_EVENTS_PER_SECOND);
  const writer = (): Partial<Orders> => ({ eventsPerSecond: pace / 2 });
  const random = seeded(`${plan.seed}/runners`);
  const runner = (): Partial<Orders> => ({
    unsupervised: plan.sabotage?.unsupervised ?? random.between(1, 5) === 1,
  });
  // A new rebuilder goes on with the model that the last one left unfinished.
  const rebuilder = (): Partial<Orders> => ({
    models: rebuilt.map((_, index) => rebuilt[(index + rebuilds()) % rebuilt.length]),
  });
  return Promise.all([
    ...(["deno", "node"] as const).flatMap((runtime) => [
      hired.hire("writer", runtime, writer),
      hired.hire("runner", runtime, runner),
      hired.hire("subscriber", runtime),
    ]),
    hired.hire("rebuilder", plan.seed % 2 ? "deno" : "node", rebuilder),
  ]);
}

/** Waits until there is nothing to wait for. Throws once that has not changed for `stallMs`. */
async function whileMoving(
  waitingFor: () => Promise<string[]>,
  signal: AbortSignal,
  stallMs = STALL_MS,
): Promise<void> {
  for (let last = "", since = 0; !signal.aborted; await sleep(200)) {
    const now = (await waitingFor()).join(", ");
    if (now === "") return;
    if (now !== last) [last, since] = [now, performance.now()];
    if (performance.now() - since > stallMs) throw new Error(`Stuck for ${stallMs} ms: ${now}.`);
  }
}
