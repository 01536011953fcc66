// Usage: with_postgres.ts [--no-fsync] <arguments for deno>
// Runs Deno with DATABASE_URL naming a throwaway server, and removes the server afterwards.
import { constants } from "node:os";
import { cleanEnv } from "./run.ts";
import { throwawayPostgres } from "./throwaway_postgres.ts";

let child: Deno.ChildProcess | undefined;
let interrupted: Deno.Signal | undefined;

// Outlive the child, so that it has a server to shut down against.
for (const signal of ["SIGINT", Deno.build.os === "windows" ? "SIGBREAK" : "SIGTERM"] as const) {
  Deno.addSignalListener(signal, () => {
    interrupted = signal;
    // A terminal has already sent its Ctrl-C to the child.
    if (signal !== "SIGINT" || !Deno.stdin.isTerminal()) child?.kill(signal);
  });
}

async function main(args: string[]): Promise<number> {
  // For the tests' shared server, which is never crashed: dropping a database forces a checkpoint.
  const noFsync = args[0] === "--no-fsync";
  await using server = await throwawayPostgres(noFsync ? { fsync: "off" } : {});
  if (interrupted) return 128 + constants.signals[interrupted as "SIGINT"];
  child = new Deno.Command(Deno.execPath(), {
    args: args.slice(noFsync ? 1 : 0),
    clearEnv: true,
    env: {
      ...cleanEnv(),
      DATABASE_URL: server.url,
      // Tests read only this name, so they cannot be run against a DATABASE_URL by mistake.
      TIDEMARK_THROWAWAY_URL: server.url,
      ...(server.bin && { PG_BIN: server.bin }),
    },
  }).spawn();
  const { code } = await child.status;
  child = undefined;
  return code;
}

Deno.exit(
  await main(Deno.args).catch((error) => {
    console.error(error.message);
    return 1;
  }),
);
