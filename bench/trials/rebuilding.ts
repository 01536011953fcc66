import postgres from "postgres";
import { runProjection } from "../../mod.ts";
import { rebuildProjection } from "../../src/operations/rebuild/rebuild_projection.ts";
import type { Kind } from "../contenders/contender.ts";
import { must, openTidemark, tidemark, totalsProjector } from "../contenders/tidemark.ts";
import { longestStepDuring, rate } from "../measure.ts";
import type { Trial } from "../scenario.ts";
import { checkTotals, emptyTotals, expectSame } from "../workload.ts";
import { loadLog } from "./load_log.ts";

/** Rebuilds a caught-up model, or catches up plainly, while a reader queries the model. */
export function rebuilding(kind: Kind, events: number, how: "rebuild" | "plain"): Trial {
  return async (bench) => {
    const log = await loadLog(bench, tidemark, { events });
    const { source, destination } = openTidemark(bench.url);
    const reader = postgres(bench.url, { max: 1 });
    const live = totalsProjector(kind);
    if (how === "rebuild") must(await runProjection(live, { source, destination }));

    async function read(): Promise<void> {
      const rows = await reader`select from totals where sku = 'sku-1'`;
      if (how === "rebuild") expectSame("rows that a reader found", rows.length, 1);
    }

    async function build(): Promise<number> {
      const outcome = how === "rebuild"
        ? await rebuildProjection(live, { source, destination })
        : await runProjection(totalsProjector(kind), { source, destination });
      return must(outcome).processed;
    }

    return async () => {
      // The live model is spoilt, so that only one that was built afresh passes the check.
      await (how === "rebuild"
        ? bench.admin`update totals set quantity = 0`
        : emptyTotals(bench.admin));
      const { value, longestMs } = await longestStepDuring(
        read,
        () => rate(bench, "events", build),
      );
      await checkTotals(bench.admin, log);
      return { ...value, "longest read ms": longestMs };
    };
  };
}
