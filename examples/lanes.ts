// A projector in four lanes, which spread over two supervisors when the second one joins.
// Usage: deno task example examples/lanes.ts

import { deepStrictEqual, strictEqual } from "node:assert";
import { type Notice, superviseProjections } from "@tidemark/postgres";
import { click, counters, destination, run, sql, total } from "./counters.ts";
import { must } from "./must.ts";

const inLanes = { ...counters, lanes: { count: 4 } };
const shutdown = new AbortController();
const leads = { first: 0, second: 0 };

function start(name: keyof typeof leads): ReturnType<typeof superviseProjections> {
  const notify = (notice: Notice): void => {
    if (notice.kind === "Leadership") leads[name] += notice.change === "Taken" ? 1 : -1;
  };
  return superviseProjections([inLanes], { ...run, signal: shutdown.signal, observer: { notify } });
}

let clicks = 0;
async function clickAndWait(): Promise<void> {
  must(await destination.waitFor(inLanes, await click(`page-${clicks++ % 10}`)));
}

const running = [start("first")];
await clickAndWait();
running.push(start("second"));
while (leads.second < 2) await clickAndWait();

deepStrictEqual(leads, { first: 2, second: 2 });
strictEqual(await total(), clicks);
console.log(`Each supervisor leads two lanes, and all ${clicks} clicks counted once.`);

shutdown.abort();
for (const each of running) must(await each);
await sql.end();
