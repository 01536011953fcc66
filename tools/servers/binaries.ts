import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { run, tryRun } from "../run.ts";

/** The folder of the installed server's programs: `PG_BIN`, else what `pg_config` names. */
export async function installedBinaries(): Promise<string | undefined> {
  if (Deno.env.get("PG_IMAGE") || Deno.build.os === "windows") return undefined;
  const chosen = Deno.env.get("PG_BIN");
  if (chosen) {
    if (hasServer(chosen)) return resolve(chosen);
    throw new Error(`PG_BIN is "${chosen}", which has no initdb. Name PostgreSQL's bin folder.`);
  }
  // `pg_config` also comes with the client library alone.
  const found = await tryRun("pg_config", ["--bindir"]);
  return found && hasServer(found) ? found : undefined;
}

/** conda-forge's build, installed into the user's cache on first use. Needs micromamba. */
export async function condaBinaries(): Promise<string | undefined> {
  if (await tryRun("micromamba", ["--version"]) === undefined) return undefined;
  // Root's server runs as another user, who cannot read root's home.
  const cache = Deno.uid() === 0
    ? "/var/cache"
    : Deno.env.get("XDG_CACHE_HOME") || join(homedir(), ".cache");
  const prefix = join(cache, "tidemark", "postgresql");
  await Deno.mkdir(join(cache, "tidemark"), { recursive: true });
  using lock = await Deno.open(`${prefix}.lock`, { create: true, write: true });
  await lock.lock(true);
  if (!existsSync(join(prefix, "complete"))) {
    console.error(`Installing PostgreSQL from conda-forge into ${prefix} …`);
    const channel = ["--override-channels", "-c", "conda-forge"];
    await run("micromamba", ["create", "-y", "-p", prefix, ...channel, "postgresql>=14,<19"]);
    await Deno.writeTextFile(join(prefix, "complete"), "");
  }
  return join(prefix, "bin");
}

/** The one command that gives this machine a PostgreSQL. */
export function installCommand(): string {
  if (Deno.build.os === "darwin") return "brew install postgresql@18 && brew link postgresql@18";
  if (Deno.build.os === "windows") return "winget install Docker.DockerDesktop";
  if (existsSync("/etc/fedora-release")) {
    return "sudo dnf install postgresql-server postgresql-server-devel";
  }
  return "sudo apt-get install postgresql";
}

function hasServer(folder: string): boolean {
  return existsSync(join(folder, "initdb"));
}
