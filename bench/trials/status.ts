import { execFile } from "node:child_process";
import process from "node:process";
import { promisify } from "node:util";
import { eventBus, projector, runProjection } from "../../mod.ts";
import { readStatus } from "../../src/operations/read_status.ts";
import { must, newProjector, openTidemark, tidemark } from "../contenders/tidemark.ts";
import { timed } from "../measure.ts";
import type { Trial } from "../scenario.ts";
import { expectSame } from "../workload.ts";
import { loadLog } from "./load_log.ts";

const PROJECTORS = 5;
const SUBSCRIPTIONS = 5;

/** Asks for the status of a long log whose consumers are all far behind, at different positions. */
export function status(events: number): Trial {
  return async (bench) => {
    const log = await loadLog(bench, tidemark, { events, bytes: 100 });
    const { store, source, destination } = openTidemark(bench.url);

    for (let index = 1; index <= PROJECTORS; index++) {
      const stopping = projector({
        ...newProjector(),
        apply({ position }) {
          if (position > index) throw new Error("far enough");
        },
        onError: () => "Stop",
      });
      must(await runProjection(stopping, { source, destination }));
    }
    const bus = eventBus(store);
    for (let index = 0; index < SUBSCRIPTIONS; index++) {
      const stop = new AbortController();
      const startFrom = Math.floor(log.events * index / SUBSCRIPTIONS);
      const options = { startFrom, signal: stop.signal };
      must(await bus.subscribe(`s-${index}`, () => stop.abort(), options));
    }
    await bus.close();

    const [program, ...args] = [...bench.cli, "status", "--json"];
    const env = { ...process.env, DATABASE_URL: bench.url };

    return async () => {
      const call = await timed(() => readStatus({ store, destination }));
      const command = await timed(() => promisify(execFile)(program, args, { env }));
      for (const answer of [must(call.value), JSON.parse(command.value.stdout)]) {
        expectSame(
          "the head, the projectors and the subscriptions",
          [answer.head, answer.projectors.length, answer.subscriptions.length],
          [log.events, PROJECTORS, SUBSCRIPTIONS],
        );
      }
      return { "command ms": command.ms, "readStatus ms": call.ms };
    };
  };
}
