// `deno task bench --help` tells how to use it, and README.md how it measures.
import { Command, InvalidArgumentError, Option } from "commander";
import postgres from "postgres";
import { chart } from "./report/chart.ts";
import { conditions } from "./report/conditions.ts";
import type { Outcome, Report } from "./report/outcome.ts";
import { conditionsText, markdown, outcomeText, summaryText } from "./report/text.ts";
import { runScenario } from "./run_scenario.ts";
import type { Scenario } from "./scenario.ts";
import { groups, scenariosNamed } from "./scenarios/mod.ts";
import type { Setup } from "./start_worker.ts";

interface Options extends Omit<Setup, "url" | "server"> {
  readonly only?: string[];
  readonly json?: string;
  readonly from?: string;
  readonly chart?: string;
  readonly markdown?: boolean;
}

const command: Command = new Command("deno task bench")
  .argument("[names...]", "groups, scenarios, or their first words, such as append", ["headline"])
  .option("--only <contenders>", "such as tidemark,bare", (list: string) => list.split(","))
  .addOption(new Option("--runtime <name>").choices(["deno", "node"]).default("deno"))
  .option("--runs <n>", "measured runs of each contender", (n) => Math.ceil(positive(n)), 3)
  .option("--scale <x>", "multiplies sizes and durations", positive, 1)
  .option("--profile <folder>", "write a V8 CPU profile of each contender, and print its top")
  .option("--json <file>", "write every run's figures")
  .option("--from <file>", "report what --json wrote, and measure nothing")
  .option("--chart <file>", "draw the ratios to Emmett as SVG")
  .option("--markdown", "print Markdown tables, and the rest to standard error")
  .addHelpText("after", scenarioList())
  .parse(Deno.args, { from: "user" });

const options = command.opts<Options>();
const say = options.markdown ? console.error : console.log;

const report: Report = options.from
  ? JSON.parse(await Deno.readTextFile(options.from))
  : await measure(chosen(command.processedArgs[0]));
if (options.from) report.outcomes.forEach((outcome) => say(`${outcomeText(outcome)}\n`));
say(summaryText(report));
if (options.markdown) console.log(markdown(report));
if (options.chart) await Deno.writeTextFile(options.chart, chart(report));

/** A scenario that fails does not stop the others, but does set the exit code. */
async function measure(scenarios: readonly Scenario[]): Promise<Report> {
  const url = Deno.env.get("TIDEMARK_THROWAWAY_URL") ??
    command.error("Run it with `deno task bench`, which starts a server for it.");
  const setup = { ...options, url, server: postgres(url, { max: 1 }) };
  const report = { conditions: await conditions(setup), outcomes: [] as Outcome[] };
  say(`${conditionsText(report.conditions)}\n`);
  if (options.profile) await Deno.mkdir(options.profile, { recursive: true });
  for (const scenario of scenarios) {
    const started = performance.now();
    try {
      const outcome = await runScenario(scenario, contendersOf(scenario), setup);
      report.outcomes.push(outcome);
      say(
        `${outcomeText(outcome)}\n  took ${Math.round((performance.now() - started) / 1000)} s\n`,
      );
    } catch (error) {
      console.error(`${scenario.name} FAILED: ${error}\n`);
      Deno.exitCode = 1;
    }
    if (options.json) await Deno.writeTextFile(options.json, JSON.stringify(report, null, 2));
  }
  await setup.server.end();
  return report;
}

function chosen(names: readonly string[]): Scenario[] {
  const unknown = names.find((name) => scenariosNamed(name).length === 0);
  if (unknown) command.error(`There is no scenario or group "${unknown}". --help lists them.`);
  const scenarios = [...new Set(names.flatMap(scenariosNamed))];
  const absent = options.only?.find((name) => scenarios.every((it) => !(name in it.contenders)));
  if (absent) command.error(`These scenarios have no contender "${absent}". --help lists them.`);
  return scenarios.filter((scenario) => contendersOf(scenario).length > 0);
}

function contendersOf(scenario: Scenario): string[] {
  return Object.keys(scenario.contenders).filter((name) => options.only?.includes(name) ?? true);
}

function positive(text: string): number {
  if (Number(text) > 0 && Number(text) < Infinity) return Number(text);
  throw new InvalidArgumentError("It must be a number above 0.");
}

function scenarioList(): string {
  return Object.entries(groups).flatMap(([group, scenarios]) => [
    `\n${group}:`,
    ...scenarios.map(({ name, title, contenders }) =>
      `  ${name.padEnd(27)}${title} [${Object.keys(contenders).join(", ")}]`
    ),
  ]).join("\n");
}
