import { tidemark } from "../contenders/tidemark.ts";
import { withPeakMemory } from "../measure.ts";
import type { Trial } from "../scenario.ts";
import { appendFor } from "./appending.ts";
import { catchUpRound } from "./consuming.ts";
import { loadLog } from "./load_log.ts";

/** Folds a log of this length, and then appends to it. */
export function longLog(events: number): Trial {
  return async (bench) => {
    const log = await loadLog(bench, tidemark, { events });
    const client = tidemark.connect(bench);
    const catchUp = catchUpRound(bench, log, (signal) => client.catchUp("fold", log, signal));
    return async ({ warmUp }) => {
      const folded = await withPeakMemory(() => catchUp({ warmUp }));
      const plan = { log, eventsPerCall: 1, ms: 600 };
      // Only these rows are checked, so that the check does not read the whole log.
      const tail = { ...tidemark, stored: `${tidemark.stored} where position > ${log.events}` };
      const alone = await appendFor(bench, tail, [client], plan);
      const together = await appendFor(bench, tail, Array(32).fill(client), plan);

      await bench.admin.begin(async (tx) => {
        await tx`set local session_replication_role = replica`;
        await tx`delete from tidemark.events where position > ${log.events}`;
        await tx`delete from tidemark.stream_heads where stream like 'cart-%'`;
      });
      await bench.admin`vacuum tidemark.events, tidemark.stream_heads`;
      return {
        "catch-up events/s": folded["events/s"],
        "peak MB": folded["peak MB"],
        "appends/s, 1 caller": alone["events/s"],
        "appends/s, 32 callers": together["events/s"],
      };
    };
  };
}
