import { fromThrowable } from "neverthrow";
import { type Script, spawnScript } from "../faults/mod.ts";
import type { Orders, Report } from "./protocol.ts";

/** What a worker does. Each is a script in workers/. */
export type Role = "writer" | "runner" | "subscriber" | "rebuilder";

/** A place in the crew, which a new process fills when the last was killed. */
export interface Worker {
  readonly role: Role;
  /** The name of the current process. */
  readonly name: string;
  signal(signal: "SIGSTOP" | "SIGCONT"): void;
  kill(): Promise<void>;
  /** Starts the next process, and resolves once its code has loaded. */
  start(): Promise<void>;
  /** Asks it to end, and resolves once it has. One that does not is reported, and killed. */
  stop(): Promise<void>;
}

/** The worker processes. Disposal kills them all. */
export interface Crew extends AsyncDisposable {
  hire(role: Role, runtime: "deno" | "node", orders?: () => Partial<Orders>): Promise<Worker>;
}

const STOP_MS = 60_000;
const parse = fromThrowable((line: string): Report => JSON.parse(line));

/** Makes a {@link Crew}. `hear` gets what workers report, and is told of any that dies unasked. */
export function crew(
  common: Omit<Orders, "name">,
  hear: (report: Report, worker: string) => void,
): Crew {
  const living = new Set<Script>();
  let spawned = 0;
  let disposed = false;

  async function kill(script: Script): Promise<void> {
    living.delete(script);
    await script[Symbol.asyncDispose]();
  }

  const hire: Crew["hire"] = async (role, runtime, orders) => {
    let script: Script;
    let leaving = false;
    const worker = {
      role,
      name: "",
      signal: (signal: NodeJS.Signals) => script.signal(signal),
      kill: () => kill(script),
      async start() {
        const name = worker.name = `${role}-${runtime}-${++spawned}`;
        const started = Promise.withResolvers<void>();
        const mine = script = await spawnScript(new URL(`workers/${role}.ts`, import.meta.url), {
          runtime,
          env: { TORTURE_ORDERS: JSON.stringify({ ...common, ...orders?.(), name }) },
          onLine(line) {
            started.resolve();
            // A kill can cut the last line short.
            parse(line).map((report) => hear(report, name));
          },
        });
        if (disposed) return await kill(mine);
        living.add(mine);
        const ended = mine.exited.then(({ code, signal }) => {
          if (!living.delete(mine) || leaving && code === 0) return;
          hear({ kind: "Broke", message: `It ended with ${signal ?? code}. ${mine.stderr}` }, name);
        });
        await Promise.race([started.promise, ended]);
      },
      async stop() {
        leaving = true;
        script.send("stop");
        const timer = setTimeout(() => {
          hear({ kind: "Broke", message: `It did not stop within ${STOP_MS} ms.` }, worker.name);
          kill(script);
        }, STOP_MS);
        await script.exited;
        clearTimeout(timer);
      },
    };
    await worker.start();
    return worker;
  };

  return {
    hire,
    async [Symbol.asyncDispose]() {
      disposed = true;
      await Promise.all([...living].map(kill));
    },
  };
}
