import { tryRun } from "./run.ts";
import { condaBinaries, installCommand, installedBinaries } from "./servers/binaries.ts";
import { startServer } from "./servers/local_server.ts";
import type { Settings } from "./servers/settings.ts";

/** A new, empty server on loopback. Disposal, or the end of this process, removes it. */
export interface ThrowawayPostgres extends AsyncDisposable {
  readonly url: string;
  /** The folder of PostgreSQL's programs, unless the server runs in a container. */
  readonly bin?: string;
}

/**
 * Starts a real PostgreSQL from the first of: installed binaries (`PG_BIN`, else `pg_config`),
 * Docker, and conda-forge through micromamba. `PG_IMAGE` chooses Docker and names the image.
 */
export async function throwawayPostgres(settings: Settings = {}): Promise<ThrowawayPostgres> {
  const installed = await installedBinaries();
  if (installed) return await startServer({ bin: installed, settings });

  const image = Deno.env.get("PG_IMAGE");
  if (image || await tryRun("docker", ["info"]) !== undefined) {
    const { containerServer } = await import("./servers/container_server.ts");
    return await containerServer(image || "postgres:18", settings);
  }

  const conda = await condaBinaries();
  if (conda) return await startServer({ bin: conda, settings });
  throw new Error(`No PostgreSQL was found. Install it with:\n\n  ${installCommand()}\n`);
}
