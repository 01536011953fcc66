// Runs the projectors, and reports which lanes it leads.
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { type Notice, runProjection, superviseProjections } from "@tidemark/postgres";
import { models, projectorOf } from "../models.ts";
import {
  destination,
  INTERRUPTIONS,
  journal,
  orders,
  report,
  stopped,
  store,
  tolerate,
} from "./worker.ts";

function notify(notice: Notice): void {
  if (notice.kind === "Leadership") {
    const { name: model, lane } = notice.consumer;
    report({ kind: notice.change === "Taken" ? "Leads" : "Left", model, lane });
  } else if (notice.kind === "Halted") {
    report({ kind: "Broke", message: `${notice.error.kind}: ${notice.error.message}` });
  }
}

const source = store.source("primary");
const mine = models.filter(({ name }) => orders.models?.includes(name) ?? true);

async function run(leadership: "session" | "lease"): Promise<void> {
  const projectors = mine.filter((model) => model.leadership === leadership)
    .map((model) => projectorOf(model, journal(model.name)));
  const options = {
    source,
    destination,
    leadership,
    leadershipTimeoutMs: orders.timeoutMs,
    signal: stopped,
    observer: { notify },
  };
  if (!orders.unsupervised) {
    return void (await superviseProjections(projectors, options)).mapErr(tolerate);
  }
  await Promise.all(projectors.map(async (projector) => {
    for (; !stopped.aborted; await sleep(250)) {
      const result = await runProjection(projector, { ...options, mode: "continuous" });
      if (result.isErr()) tolerate(result.error, ...INTERRUPTIONS);
    }
  }));
}

await Promise.all([...new Set(mine.map(({ leadership }) => leadership))].map(run));
process.exit(0);
