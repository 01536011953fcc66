// A health check, for a projector that is caught up and then falls behind.
// Usage: deno task example examples/status.ts

import { deepStrictEqual } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { readStatus, runProjection } from "@tidemark/postgres";
import { click, counters, destination, run, sql, store } from "./counters.ts";
import { must } from "./must.ts";

async function check(): Promise<{ healthy: boolean; behind: number | undefined }> {
  const status = must(await readStatus({ store, destination, maxLagSeconds: 0.1 }));
  const [{ name, state, position, lag }] = status.projectors;
  console.log(`${name}: ${state} at ${position} of ${status.head}, healthy: ${status.healthy}`);
  return { healthy: status.healthy, behind: lag?.events };
}

await click("home");
must(await runProjection(counters, run));
deepStrictEqual(await check(), { healthy: true, behind: 0 });

await click("home");
await sleep(200);
deepStrictEqual(await check(), { healthy: false, behind: 1 });

await sql.end();
