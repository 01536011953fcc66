// A request that appends, and then reads a model that already shows its event.
// Usage: deno task example examples/read_your_writes.ts

import { strictEqual } from "node:assert";
import { superviseProjections } from "@tidemark/postgres";
import { click, counters, destination, run, sql, total } from "./counters.ts";
import { must } from "./must.ts";

const shutdown = new AbortController();
const running = superviseProjections([counters], { ...run, signal: shutdown.signal });

for (let clicks = 1; clicks <= 20; clicks++) {
  const position = await click("home");
  // The name is enough, so a web process need not load the projector.
  must(await destination.waitFor("counters", position, { timeoutMs: 5000 }));
  strictEqual(await total(), clicks);
}
console.log("Each of 20 reads saw the write before it.");

shutdown.abort();
must(await running);
await sql.end();
