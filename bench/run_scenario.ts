import type { Outcome } from "./report/outcome.ts";
import type { Figures, Scenario } from "./scenario.ts";
import { type Setup, startWorker, type Worker } from "./start_worker.ts";

/** Warms each contender up, and then has them take turns, with another going first in each run. */
export async function runScenario(
  scenario: Scenario,
  contenders: readonly string[],
  setup: Setup,
): Promise<Outcome> {
  await using stack = new AsyncDisposableStack();
  const workers: Record<string, Worker> = {};
  const rounds: Record<string, Figures[]> = {};
  for (const contender of contenders) {
    workers[contender] = stack.use(await startWorker(scenario, contender, setup));
    rounds[contender] = [];
    await workers[contender].order("warm up");
  }
  for (let run = 0; run < setup.runs; run++) {
    for (const turn of contenders.keys()) {
      const contender = contenders[(run + turn) % contenders.length];
      if (run > 0 && scenario.once?.includes(contender)) continue;
      rounds[contender].push(await workers[contender].order("measure"));
    }
  }
  for (const worker of Object.values(workers)) await worker.order("finish");
  const { name, title, targets = [] } = scenario;
  return { name, title, targets, rounds };
}
