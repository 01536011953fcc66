// A projector fills an outbox, and a bus sends it to an HTTP receiver. The worker that does both is
// killed three times, and the model is replayed, yet every order ships once.
// Usage: deno task example examples/outbox/main.ts

import { deepStrictEqual, ok } from "node:assert";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import process from "node:process";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import postgres from "postgres";
import { replayProjection } from "@tidemark/postgres";
import { must } from "../must.ts";
import { shipping } from "./shipping.ts";

const ORDERS = Array.from({ length: 200 }, (_, n) => `order-${n}`);
const CRASH_AT = [30, 90, 150];

const sql = postgres(process.env.DATABASE_URL!);
const { orders, outbox, shipments, run } = shipping(sql);
for (const part of [orders, outbox, run.destination]) must(await part.migrate());
await sql`create table shipments (id text primary key, cents int not null)`;

const shipped = new Map<string, string>();
let repeats = 0;
const warehouse = createServer(async (request, response) => {
  const key = String(request.headers["idempotency-key"]);
  const order = await text(request).catch(() => undefined);
  if (order === undefined) return;
  if (shipped.has(key)) repeats++;
  // The worst moment for a crash: the order has shipped, and the worker has not heard so.
  else if (CRASH_AT.includes(shipped.set(key, order).size)) await kill().then(start);
  response.end();
}).listen(0, "127.0.0.1");
await once(warehouse, "listening");

let worker: ChildProcess;
function start(): void {
  const WAREHOUSE_URL = `http://127.0.0.1:${(warehouse.address() as AddressInfo).port}`;
  const script = fileURLToPath(new URL("./worker.ts", import.meta.url));
  const env = { ...process.env, WAREHOUSE_URL };
  worker = spawn(process.execPath, ["run", "-A", script], { env, stdio: "inherit" });
}
async function kill(): Promise<void> {
  worker.kill("SIGKILL");
  await once(worker, "exit");
}

start();
for (const stream of ORDERS) {
  const events = [{ type: "order-paid", data: { cents: 999 } }] as const;
  must(await orders.append({ stream, expect: 0, events }));
  await setTimeout(5);
}
while (shipped.size < ORDERS.length) await setTimeout(20);
await kill();

// The server needs a moment to notice that the killed worker's lock is free.
let replayed = await replayProjection(shipments, run);
while (replayed.isErr() && replayed.error.kind === "LeadershipBusy") {
  replayed = await replayProjection(shipments, run);
}
deepStrictEqual(must(replayed).processed, ORDERS.length);
deepStrictEqual(must(await outbox.readAll()).events.length, ORDERS.length);
deepStrictEqual([...shipped.values()], ORDERS);
ok(repeats >= CRASH_AT.length);
console.log(
  `${shipped.size} orders shipped once each; the key caught ${repeats} repeated requests.`,
);

warehouse.close();
await sql.end();
