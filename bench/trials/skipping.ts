import { runProjection } from "../../mod.ts";
import type { Kind } from "../contenders/contender.ts";
import { must, openTidemark, tidemark, totalsProjector } from "../contenders/tidemark.ts";
import { rate } from "../measure.ts";
import type { Trial } from "../scenario.ts";
import { checkTotals, emptyTotals, expectSame, type Item } from "../workload.ts";
import { loadLog } from "./load_log.ts";

const SKIP_EVERY = 10;
const TOO_LARGE_FOR_ITS_COLUMN = 2 ** 31;

/** Catches up while one event in ten fails, by a throw or in the database, and is skipped. */
export function skipping(kind: Kind, failure: "throw" | "sql"): Trial {
  function quantityOf({ line, quantity }: Item): number {
    if (line % SKIP_EVERY !== 0) return quantity;
    if (failure === "sql") return TOO_LARGE_FOR_ITS_COLUMN;
    throw new Error("a bad event");
  }

  return async (bench) => {
    const log = await loadLog(bench, tidemark, { events: 1000 });
    const { source, destination } = openTidemark(bench.url);
    return async () => {
      await emptyTotals(bench.admin);
      const failing = { ...totalsProjector(kind, quantityOf), onError: () => "Skip" as const };
      const figures = await rate(bench, "events", async () => {
        const { skipped } = must(await runProjection(failing, { source, destination }));
        expectSame("events skipped", skipped, Math.floor(log.events / SKIP_EVERY));
        return log.events;
      });
      await checkTotals(bench.admin, log, SKIP_EVERY);
      return figures;
    };
  };
}
