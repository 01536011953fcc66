// One contender in one scenario, on Deno or Node. It ends when its input does.
import process from "node:process";
import postgres from "postgres";
import { startProfile } from "./profile.ts";
import { channel, type Job, type Order } from "./protocol.ts";
import type { Round } from "./scenario.ts";
import { scenariosNamed } from "./scenarios/mod.ts";

const SMALLEST_SCALED = 10;

// Standard output is the channel, and a `console.log` added while tuning must not break it.
console.log = console.error;

const parent = channel(process.stdin, process.stdout);
const job = (await parent.receive<Job>())!;
const scenario = scenariosNamed(job.scenario).find(({ name }) => name === job.scenario)!;

function prepare(): Promise<Round> {
  return scenario.contenders[job.contender]({
    url: job.url,
    admin: postgres(job.directUrl, { max: 1, onnotice: () => {} }),
    peerFolder: job.peerFolder,
    cli: job.cli,
    scaled: (amount) => Math.max(Math.min(amount, SMALLEST_SCALED), Math.round(amount * job.scale)),
    async roundTrips() {
      if (scenario.latencyMs === undefined) return undefined;
      parent.send("round trips?");
      return await parent.receive<number>();
    },
  });
}

let round: Round | undefined;
let finishProfile: (() => Promise<void>) | undefined;

for (let order; (order = await parent.receive<Order>());) {
  round ??= await prepare();
  if (order === "measure" && job.profile) finishProfile ??= await startProfile(job.profile);
  if (order === "finish") await finishProfile?.();
  parent.send({ figures: order === "finish" ? {} : await round({ warmUp: order === "warm up" }) });
}
process.exit(0);
