// Two supervisors, as two processes would run them: one leads, and the other takes over.
// Usage: deno task example examples/supervise.ts

import { strictEqual } from "node:assert";
import { superviseProjections } from "@tidemark/postgres";
import { click, counters, destination, run, sql, total } from "./counters.ts";
import { must } from "./must.ts";

const [first, second] = [new AbortController(), new AbortController()];

const leader = superviseProjections([counters], { ...run, signal: first.signal });
must(await destination.waitFor(counters, await click("home")));
const standby = superviseProjections([counters], { ...run, signal: second.signal });

first.abort();
must(await leader);
must(await destination.waitFor(counters, await click("home")));
strictEqual(await total(), 2);
console.log("The standby took over, and each click counted once.");

second.abort();
must(await standby);
await sql.end();
