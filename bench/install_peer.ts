import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { run } from "../tools/run.ts";

/** Emmett has a manifest of its own here, so that it is no dependency of the project. */
export const peerFolder: string = fileURLToPath(new URL("peer", import.meta.url));

/** Installs Emmett from its lock file, unless that has been done. */
export async function installPeer(): Promise<void> {
  if (existsSync(`${peerFolder}/node_modules/.package-lock.json`)) return;
  console.error("Installing Emmett in bench/peer.");
  await run("npm", ["ci", "--ignore-scripts", "--no-audit", "--no-fund"], { cwd: peerFolder });
}
