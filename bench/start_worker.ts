import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import type postgres from "postgres";
import { bundleForNode } from "../tools/faults/bundle_for_node.ts";
import { startProxy } from "../tools/faults/proxy.ts";
import { urlWith } from "../tools/servers/settings.ts";
import { installPeer, peerFolder } from "./install_peer.ts";
import { type Answer, channel, type Order } from "./protocol.ts";
import type { Figures, Scenario } from "./scenario.ts";

/** How to run scenarios, and where. */
export interface Setup {
  readonly url: string;
  readonly server: postgres.Sql;
  readonly runtime: "deno" | "node";
  readonly runs: number;
  readonly scale: number;
  /** The folder for CPU profiles. */
  readonly profile?: string;
}

/** A contender's process. Disposal ends it, and drops its database. */
export interface Worker extends AsyncDisposable {
  order(order: Order): Promise<Figures>;
}

/** Gives a contender a new process and a new database, so that it inherits nothing from another. */
export async function startWorker(
  scenario: Scenario,
  contender: string,
  { server, runtime, scale, ...setup }: Setup,
): Promise<Worker> {
  if (contender.startsWith("emmett")) await installPeer();
  await using stack = new AsyncDisposableStack();

  const database = `bench_${crypto.randomUUID().slice(0, 8)}`;
  await server`create database ${server(database)}`;
  stack.defer(async () => void await server`drop database ${server(database)} with (force)`);
  const directUrl = urlWith(setup.url, { database });
  const { latencyMs } = scenario;
  const proxy = latencyMs === undefined
    ? undefined
    : stack.use(await startProxy({ url: directUrl }, { latencyMs }));

  const [program, ...args] = await commandFor("worker.ts", runtime);
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
  await once(child, "spawn");
  const exited = once(child, "exit");
  stack.defer(async () => {
    child.kill("SIGKILL");
    await exited;
  });

  const worker = channel(child.stdout, child.stdin);
  worker.send({
    scenario: scenario.name,
    contender,
    url: proxy?.url ?? directUrl,
    directUrl,
    scale,
    peerFolder,
    cli: await commandFor("../src/cli/main.ts", runtime),
    profile: setup.profile &&
      `${setup.profile}/${scenario.name}.${contender}.${runtime}.cpuprofile`,
  });

  const owned = stack.move();
  return {
    async order(order) {
      worker.send(order);
      while (true) {
        const answer = await worker.receive<Answer>();
        if (answer === undefined) throw new Error(`The process of ${contender} failed.`);
        if (answer !== "round trips?") return answer.figures;
        worker.send(proxy!.roundTrips);
      }
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function commandFor(relative: string, runtime: Setup["runtime"]): Promise<string[]> {
  const script = fileURLToPath(new URL(relative, import.meta.url));
  return runtime === "node"
    ? ["node", await bundleForNode(script)]
    : [Deno.execPath(), "run", "-A", script];
}
