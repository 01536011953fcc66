// One instance of every subscription. Its handlers note each delivery in a journal.
import { once } from "node:events";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { eventBus } from "@tidemark/postgres";
import { subscriptions } from "../models.ts";
import { journal, orders, stopped, store, tolerate } from "./worker.ts";

const bus = eventBus(store, { silenceTimeoutMs: orders.timeoutMs });
const closed = once(stopped, "abort").then(bus.close);

for (const [name, prefix] of Object.entries(subscriptions)) {
  const note = journal(name);
  const options = prefix ? { streams: { prefix } } : {};
  for (;; await sleep(100)) {
    const result = await bus.subscribe(name, ({ position }) => note(position), options);
    if (result.isOk() || stopped.aborted) break;
    tolerate(result.error);
  }
}
for await (const error of bus.errors()) tolerate(error);
await closed;
process.exit(0);
