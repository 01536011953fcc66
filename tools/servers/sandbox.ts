import { spawn } from "node:child_process";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { run, tryRun } from "../run.ts";
import { reservePort } from "./reserve_port.ts";

/** A private folder and a loopback port for one server, and the user who runs it. */
export interface Sandbox extends AsyncDisposable {
  readonly folder: string;
  readonly port: number;
  /** Runs a program in the folder, as the folder's owner. */
  run(program: string, args: string[]): Promise<string>;
  /** Writes a file that the owner can read. */
  write(name: string, text: string): Promise<string>;
}

/**
 * Makes a sandbox. On disposal, or when this process ends in any way, the shell command `stop`
 * runs in the folder (with `args` as `$1`…) and the folder is removed.
 */
export async function sandbox(stop: string, args: string[] = []): Promise<Sandbox> {
  const owner = await unprivilegedUser();
  const reservation = reservePort();
  // Root's own temporary folder may be closed to the owner.
  const folder = await Deno.makeTempDir({ dir: owner ? "/tmp" : tmpdir(), prefix: "tidemark-" });
  if (owner) await Deno.chown(folder, owner.uid, owner.gid);

  // The janitor waits for its input to close, which the kernel does even after SIGKILL. It has a
  // session of its own, so a Ctrl-C does not reach it.
  const script = `read _; ${stop}; cd /; rm -rf "$0"`;
  const janitor = spawn("/bin/sh", ["-c", script, folder, ...args], {
    cwd: folder,
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    ...owner,
  });
  const cleaned = once(janitor, "exit");

  return {
    folder,
    port: reservation.port,
    run: (program, args) => run(program, args, { cwd: folder, ...owner }),
    async write(name, text) {
      const path = `${folder}/${name}`;
      await Deno.writeTextFile(path, text);
      if (owner) await Deno.chown(path, owner.uid, owner.gid);
      return path;
    },
    async [Symbol.asyncDispose]() {
      if (janitor.stdin.writableEnded) return;
      janitor.stdin.end();
      await cleaned;
      reservation.release();
    },
  };
}

/** PostgreSQL and PgBouncer refuse to run as root. */
async function unprivilegedUser(): Promise<{ uid: number; gid: number } | undefined> {
  if (Deno.uid() !== 0) return undefined;
  const name = await tryRun("id", ["postgres"]) ? "postgres" : "nobody";
  return { uid: Number(await run("id", ["-u", name])), gid: Number(await run("id", ["-g", name])) };
}
