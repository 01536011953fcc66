import type { Consumed, Contender, Kind } from "../contenders/contender.ts";
import { rate } from "../measure.ts";
import type { Bench, Figures, Round, Trial } from "../scenario.ts";
import { checkTotals, emptyTotals, expectSame, type Log } from "../workload.ts";
import { loadLog } from "./load_log.ts";

const WARM_UP_MS = 700;

/** Projects a log from its start into an empty model. */
export function catchingUp(contender: Contender, kind: Kind, shape: Partial<Log>): Trial {
  return async (bench) => {
    const log = await loadLog(bench, contender, shape);
    const client = contender.connect(bench);
    return catchUpRound(bench, log, (signal) => client.catchUp(kind, log, signal));
  };
}

/** The round of {@link catchingUp}, for a log that is already loaded. */
export function catchUpRound(
  bench: Bench,
  log: Log,
  catchUp: (signal?: AbortSignal) => Promise<Consumed>,
): Round {
  return async ({ warmUp }) => {
    await emptyTotals(bench.admin);
    const signal = warmUp ? AbortSignal.timeout(WARM_UP_MS) : undefined;
    const { events, figures } = await consumed(bench, () => catchUp(signal));
    if (!signal?.aborted) await checkTotals(bench.admin, { ...log, events });
    return figures;
  };
}

/** Delivers a log from its start to a handler that only checks the order. */
export function delivering(contender: Contender, shape: Partial<Log>): Trial {
  return async (bench) => {
    const log = await loadLog(bench, contender, shape);
    const client = contender.connect(bench);
    return async () => {
      let [handled, misplaced] = [0, 0];
      const { events, figures } = await consumed(bench, () =>
        client.deliver(log, ({ line }) => {
          if (line !== ++handled * log.selectedEvery) misplaced++;
        }));
      const selected = Math.floor(events / log.selectedEvery);
      expectSame("events handled, and out of place", [handled, misplaced], [selected, 0]);
      return figures;
    };
  };
}

async function consumed(
  bench: Bench,
  consume: () => Promise<Consumed>,
): Promise<{ events: number; figures: Figures }> {
  let result: Consumed = { events: 0 };
  const figures = await rate(bench, "events", async () => (result = await consume()).events);
  if (result.perSecond !== undefined) figures["events/s"] = result.perSecond;
  return { events: result.events, figures };
}
