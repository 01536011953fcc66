import { cpus, totalmem, type } from "node:os";
import lock from "../../package-lock.json" with { type: "json" };
import { run } from "../../tools/run.ts";
import peer from "../peer/package.json" with { type: "json" };
import type { Setup } from "../start_worker.ts";
import type { Report } from "./outcome.ts";

/** What a reader needs to repeat a benchmark. Throws if the server's commits are not durable. */
export async function conditions(setup: Setup): Promise<Report["conditions"]> {
  const [{ version, durable }] = await setup.server`
    select split_part(current_setting('server_version'), ' ', 1) as version,
      current_setting('fsync') = 'on' and current_setting('synchronous_commit') = 'on' as durable`;
  if (!durable) throw new Error("The benchmark needs fsync and synchronous_commit to be on.");
  const runtime = setup.runtime === "node"
    ? `Node ${(await run("node", ["--version"])).slice(1)}`
    : `Deno ${Deno.version.deno}`;
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return {
    Command: `\`${["deno task bench", ...Deno.args].join(" ")}\``,
    Hardware: `${cpus().length} cores of ${cpus()[0].model}, ${memory}, ${type()}`,
    Server: `PostgreSQL ${version} on the same machine, with fsync and synchronous commit`,
    Clients: `${runtime}, postgres.js ${lock.packages["node_modules/postgres"].version}, ` +
      `Emmett ${peer.dependencies["@event-driven-io/emmett-postgresql"]}`,
    Runs: `${setup.runs} after a warm-up${
      setup.scale === 1 ? "" : `, at ${setup.scale}× the sizes`
    }`,
  };
}
