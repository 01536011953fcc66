// Two events are skipped. One is redriven once its cause is gone, and the other is discarded.
// Usage: deno task example examples/dead_letters.ts

import { deepStrictEqual, strictEqual } from "node:assert";
import { runProjection } from "@tidemark/postgres";
import { click, counters, destination, run, sql, total } from "./counters.ts";
import { must } from "./must.ts";

const lenient = { ...counters, onError: () => "Skip" as const };

await sql`alter table counters add constraint plausible check (clicks between 0 and 100)`;
await click("home");
const viral = await click("launch", 5000);
const nonsense = await click("about", -1);
strictEqual(must(await runProjection(lenient, run)).skipped, 2);

for (const { error } of must(await destination.listDeadLetters(lenient)).letters) {
  console.log(error);
}

await sql`alter table counters drop constraint plausible, add check (clicks >= 0)`;
const redriven = must(await destination.redriveDeadLetters(lenient, [viral]));
deepStrictEqual(redriven, { redriven: 1, failed: 0 });
strictEqual(must(await destination.discardDeadLetters(lenient, [nonsense])), 1);
strictEqual(await total(), 5001);

await sql.end();
