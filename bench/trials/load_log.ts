import type { Contender } from "../contenders/contender.ts";
import type { Bench } from "../scenario.ts";
import { emptyTotals, type Log, settle, USUAL_LOG } from "../workload.ts";

/** Installs a contender with a log, scaled, and an empty read model. Gives the log's shape. */
export async function loadLog(
  bench: Bench,
  contender: Contender,
  shape: Partial<Log> = {},
): Promise<Log> {
  const log = { ...USUAL_LOG, ...shape, events: bench.scaled(shape.events ?? 0) };
  await contender.install(bench, log);
  await emptyTotals(bench.admin);
  // Statistics that call a table empty would give plans that no real, growing table has.
  if (log.events > 0) await settle(bench.admin);
  return log;
}
