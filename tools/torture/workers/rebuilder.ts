// Rebuilds one model after another, while the runners keep the live ones going.
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { rebuildProjection } from "@tidemark/postgres";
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

const source = store.source("primary");
const mine = orders.models!.flatMap((wanted) => models.filter(({ name }) => name === wanted))
  .map((model) => ({ ...model, projector: projectorOf(model, journal(model.name)) }));

for (let done = 0; !stopped.aborted;) {
  const { name, projector, leadership } = mine[done % mine.length];
  const result = await rebuildProjection(projector, {
    source,
    destination,
    leadership,
    leadershipTimeoutMs: orders.timeoutMs,
    signal: stopped,
  });
  if (result.isErr()) tolerate(result.error, ...INTERRUPTIONS);
  else if (result.value.swapped) {
    report({ kind: "Rebuilt", model: name });
    done++;
  }
  await sleep(result.isOk() ? 1000 : 100);
}
process.exit(0);
