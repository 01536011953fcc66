import { setTimeout as sleep } from "node:timers/promises";
import { projector, runProjection } from "../../mod.ts";
import { must, newProjector, openTidemark, tidemark } from "../contenders/tidemark.ts";
import type { Trial } from "../scenario.ts";
import { upsert } from "../workload.ts";
import { catchUpRound } from "./consuming.ts";
import { loadLog } from "./load_log.ts";

/** Catches up in lanes, with a 2 ms wait in `apply`. Each lane has as much to do at any count. */
export function lanes(count: number): Trial {
  return async (bench) => {
    const log = await loadLog(bench, tidemark, { events: 800 * count });
    const { source, destination } = openTidemark(bench.url);
    return catchUpRound(bench, log, async (signal) => {
      const slow = projector({
        ...newProjector(),
        lanes: { count },
        async apply({ data }, { tx }) {
          await sleep(2);
          await upsert(tx, data.sku, data.quantity);
        },
      });
      must(await runProjection(slow, { source, destination, signal }));
      return { events: log.events };
    });
  };
}
