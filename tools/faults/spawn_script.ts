import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { cleanEnv, tryRun } from "../run.ts";
import { until } from "../until.ts";

/** A running script. Disposal kills it. */
export interface Script extends AsyncDisposable {
  readonly pid: number;
  /** Every whole line of standard output so far. */
  readonly lines: readonly string[];
  readonly stderr: string;
  /** Resolves once the process has ended and its output has been read. */
  readonly exited: Promise<{ code: number | null; signal: string | null }>;
  /** The next unread line that matches, passing over others. Rejects if the script ends first. */
  line(match?: string | RegExp): Promise<string>;
  /** Writes a line to its standard input. */
  send(line: string): void;
  /** Does nothing once the process has ended. */
  signal(signal: NodeJS.Signals): void;
}

export interface ScriptOptions {
  /** Default: Deno. For Node, the script and what it imports must not use the `Deno` global. */
  runtime?: "deno" | "node";
  args?: string[];
  /** `DATABASE_URL` and `PG…` variables are not inherited. */
  env?: Record<string, string>;
  /** Limits the JavaScript heap. */
  heapMb?: number;
  /** Takes each line of standard output, instead of `lines`. */
  onLine?(line: string): void;
}

const node = Deno.env.get("NODE_BIN") || "node";

/** Whether `runtime: "node"` can work here. `NODE_BIN` names another Node than the path's. */
export const hasNode: boolean = await tryRun(node, ["--version"]) !== undefined;

/** Runs a TypeScript file, given by path or as `new URL("./x.ts", import.meta.url)`. */
export async function spawnScript(
  file: string | URL,
  options: ScriptOptions = {},
): Promise<Script> {
  const path = file instanceof URL ? fileURLToPath(file) : resolve(file);
  const [program, ...args] = await commandLine(path, options);
  const child = spawn(program, [...args, ...options.args ?? []], {
    env: { ...cleanEnv(), NO_COLOR: "1", ...options.env },
  });
  const lines: string[] = [];
  let stderr = "";
  let unread = 0;
  let ended = false;

  const output = createInterface(child.stdout).on("line", options.onLine ?? ((l) => lines.push(l)));
  child.stderr.setEncoding("utf8").on("data", (text) => stderr += text);
  child.stdin.on("error", () => {}); // A line sent to a process that has ended is lost.
  const exited = Promise.all([once(child, "close"), once(output, "close")])
    .then(([[code, signal]]) => ({ code, signal }))
    .finally(() => ended = true);

  // Deno's `child.kill` sends only one signal in a child's life.
  function signal(name: NodeJS.Signals): void {
    try {
      if (child.exitCode === null && child.signalCode === null) process.kill(child.pid!, name);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
    }
  }

  return {
    pid: child.pid!,
    lines,
    get stderr() {
      return stderr;
    },
    exited,
    async line(match = "") {
      const what = `a line with ${Deno.inspect(match)} from ${path}`;
      const [line] = await until(() => {
        while (unread < lines.length) {
          const line = lines[unread++];
          if (typeof match === "string" ? line.includes(match) : line.match(match)) return [line];
        }
        if (ended) throw new Error(`The script ended without ${what}:\n${stderr}`);
      }, what);
      return line;
    },
    send: (line) => void child.stdin.write(`${line}\n`),
    signal,
    async [Symbol.asyncDispose]() {
      signal("SIGKILL");
      await exited;
    },
  };
}

async function commandLine(path: string, { runtime, heapMb }: ScriptOptions): Promise<string[]> {
  const heap = heapMb ? [`--max-old-space-size=${heapMb}`] : [];
  if (runtime !== "node") {
    return [Deno.execPath(), "run", "-A", "--quiet", ...heap.map((f) => `--v8-flags=${f}`), path];
  }
  const { bundleForNode } = await import("./bundle_for_node.ts");
  return [node, "--enable-source-maps", ...heap, await bundleForNode(path)];
}
