// Usage: deno task torture --help. See docs/torture.md.
import { randomInt } from "node:crypto";
import Table from "cli-table3";
import { Command, InvalidArgumentError, Option } from "commander";
import { TIMEOUT_MS } from "./faults.ts";
import { sabotages } from "./sabotage.ts";
import { type Outcome, torture } from "./torture.ts";

const from = (least: number) => (text: string): number => {
  if (/^\d+$/.test(text) && Number(text) >= least) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from ${least}.`);
};

const options = new Command("deno task torture")
  .description("Breaks processes, connections and servers under load, and checks what is left.")
  .option("--seed <n>", "decides the faults and the appends (default: random)", from(0))
  .option("--faults <n>", "the least number of faults to inject", from(1), 1000)
  .option("--events <n>", "the least number of events to store", from(1), 1_000_000)
  .option("--takeovers <n>", "rounds of takeovers to time at default settings", from(0), 2)
  .addOption(
    new Option("--sabotage <safeguard>", "remove it, and succeed only if the checker notices")
      .choices(Object.keys(sabotages)),
  )
  .parse(Deno.args, { from: "user" })
  .opts<{ seed?: number; faults: number; events: number; takeovers: number; sabotage?: string }>();

const interrupt = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"] as const) {
  Deno.addSignalListener(signal, () => interrupt.abort());
}

const { seed = randomInt(1e9) } = options;
const sabotage = options.sabotage === undefined ? undefined : sabotages[options.sabotage];
console.log(`Seed ${seed}: at least ${options.faults} faults and ${options.events} events.`);
const outcome = await torture({ ...options, seed, sabotage }, interrupt.signal).catch((error) => {
  console.error(interrupt.signal.aborted ? "Interrupted." : error);
  Deno.exit(interrupt.signal.aborted ? 130 : 1);
});
print(outcome);

const kinds = Map.groupBy(outcome.violations, ({ kind }) => kind);
for (const [kind, all] of kinds) {
  console.log(`${all.length} violations of kind "${kind}", such as:`);
  for (const { message } of all.slice(0, 3)) console.log(`  ${message}`);
}
const passed = sabotage ? sabotage.shows.every((kind) => kinds.has(kind)) : kinds.size === 0;
const verdict = sabotage
  ? `The checker ${passed ? "caught" : "MISSED"} the removed ${options.sabotage}`
  : passed
  ? "Nothing was lost, doubled or out of order"
  : "FAILED";
console.log(`${verdict} (seed ${seed}, ${Math.round(performance.now() / 1000)} s).`);
Deno.exit(passed ? 0 : 1);

function print({ landed, counts, inStorm, atDefaults }: Outcome): void {
  const total = [...landed.values()].reduce((sum, count) => sum + count, 0);
  table(["Fault", "Injected"], [...[...landed].sort(), ["all", total]]);
  table(["Checked", "Count"], Object.entries(counts));
  const spread = (when: string, times: Outcome["inStorm"]): (string | number)[][] =>
    [...times].sort().map(([label, all]) => {
      const sorted = all.map(Math.round).sort((a, b) => a - b);
      return [label, when, sorted.length, sorted[sorted.length >> 1], sorted.at(-1)!];
    });
  table(["Takeover", "When", "Lanes", "Median ms", "Longest ms"], [
    ...spread("default settings", atDefaults),
    ...spread(`among faults, ${TIMEOUT_MS} ms time-out`, inStorm),
  ]);
}

function table(head: string[], rows: (string | number)[][]): void {
  const drawn = new Table({ head, style: { head: [], border: [], compact: true } });
  drawn.push(...rows);
  if (rows.length > 0) console.log(drawn.toString());
}
