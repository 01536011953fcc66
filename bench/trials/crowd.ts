import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { eventBus, projector, runProjection } from "../../mod.ts";
import { events, must, newProjector, openTidemark, tidemark } from "../contenders/tidemark.ts";
import { timed } from "../measure.ts";
import type { Bench, Trial } from "../scenario.ts";
import { expectSame, upsert } from "../workload.ts";
import { liveFeed } from "./following.ts";
import { loadLog } from "./load_log.ts";

/** One period of a leader's heartbeat, so that each is counted once. */
const IDLE_MS = 5000;

/** Many consumers on one pool: what they cost while idle, and their delay at 10 events a second. */
export function crowd(size: { projectors: number; subscribers: number }): Trial {
  return async (bench) => {
    await loadLog(bench, tidemark);
    let queries = 0;
    const { store, ...ends } = openTidemark(bench.url, { debug: () => queries++ });
    const consumers = size.projectors + size.subscribers;
    const feed = liveFeed(bench, tidemark.connect(bench), { perSecond: 10, consumers });

    for (let index = 0; index < size.projectors; index++) {
      const counter = projector({
        ...newProjector(),
        async apply({ data }, { tx, afterCommit }) {
          await upsert(tx, `projector-${index}`, 1);
          afterCommit(() => feed.arrived(data));
        },
      });
      runProjection(counter, { ...ends, mode: "continuous" }).then(must);
    }
    const bus = eventBus(store);
    for (let index = 0; index < size.subscribers; index++) {
      must(await bus.subscribe(`s-${index}`, ({ data }) => feed.arrived(data), { events }));
    }

    return async ({ warmUp }) => {
      const live = await feed.send(warmUp ? 5 : 15);
      const [{ done }] = await bench.admin`
        select count(*)::int as done from totals where quantity = ${feed.last().line}`;
      expectSame("projectors that applied each event once", done, size.projectors);
      if (warmUp) return live;

      await sleep(200); // The last positions are still being saved.
      const [serverBefore, cpuBefore, queriesBefore] = [
        await serverCpuMs(bench),
        process.cpuUsage(),
        queries,
      ];
      const { ms } = await timed(() => sleep(IDLE_MS));
      const { user, system } = process.cpuUsage(cpuBefore);
      return {
        ...live,
        "idle queries/s": (queries - queriesBefore) / ms * 1000,
        "idle client CPU %": (user + system) / 1000 / ms * 100,
        "idle server CPU %": (await serverCpuMs(bench) - serverBefore) / ms * 100,
      };
    };
  };
}

/** The processor time of this database's other sessions. Only a server on Linux can tell. */
async function serverCpuMs({ admin }: Bench): Promise<number> {
  const [{ ms }] = await admin`
    select sum(split_part(pg_read_file('/proc/' || pid || '/schedstat', 0, 99, true), ' ', 1)::float8)
      / 1e6 as ms
    from pg_stat_activity
    where datname = current_database() and backend_type = 'client backend'
      and pid <> pg_backend_pid()`;
  return ms ?? NaN;
}
