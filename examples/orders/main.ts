// An order service: HTTP commands, a read model in a second database, mail through the bus, and a
// deploy of version 2 of the model while customers keep ordering.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import postgres from "postgres";
import { alterToV2, ordersV1, ordersV2 } from "./read_model.ts";
import type { Mailbox } from "./receipts.ts";
import { startService } from "./service.ts";

const eventsUrl = process.env.DATABASE_URL!;
const admin = postgres(eventsUrl);
await admin`create database order_models`;
await admin.end();
const modelsUrl = new URL("/order_models" + new URL(eventsUrl).search, eventsUrl).href;

const mailbox: Mailbox = new Map();
const settings = { eventsUrl, modelsUrl, mailbox };
const v1 = await startService({ ...settings, model: ordersV1 });
let live = v1; // where a load balancer would send requests
const underWay = new Set<URL>();

async function call(path: string, init?: RequestInit) {
  const url = new URL(path, live.url);
  underWay.add(url);
  const response = await fetch(url, init);
  underWay.delete(url);
  return { status: response.status, body: await response.json() };
}

function post(id: string, command: object, key: string = randomUUID()) {
  const headers = { "idempotency-key": key };
  return call(`/orders/${id}`, { method: "POST", headers, body: JSON.stringify(command) });
}

async function until(condition: () => boolean): Promise<void> {
  const deadline = AbortSignal.timeout(30_000);
  while (!condition()) await sleep(10, undefined, { signal: deadline });
}

const place = { type: "place", email: "ada@example.com", cents: 1250 };
const pay = { type: "pay" };

const placed = await post("first", place, "key-1");
assert.equal(placed.status, 201);
assert.deepEqual(await post("first", place, "key-1"), placed, "a repeat gets the first answer");
assert.equal((await post("first", place)).status, 409);
assert.equal((await post("second", { ...place, cents: -1 })).status, 400);
assert.equal((await post("second", pay)).status, 404);
assert.equal((await call("/orders/second")).status, 404);

// Each customer reads every write back at once, so a failed or stale read ends the program.
let paid = 0;
let open = true;
async function customer(): Promise<void> {
  while (open) {
    const id = randomUUID();
    for (
      const [command, status] of [[place, "placed"], [pay, "paid"]] satisfies [object, string][]
    ) {
      const { body } = await post(id, command);
      const read = await call(`/orders/${id}?after=${body.position}`);
      assert.deepEqual(read, { status: 200, body: { cents: 1250, status } });
    }
    paid++;
  }
}
const customers = Promise.all([customer(), customer(), customer(), customer()]);
await until(() => paid >= 20);

const v2 = await startService({ ...settings, model: ordersV2 });
await v2.rebuild(alterToV2);
live = v2;
await until(() => [...underWay].every(({ origin }) => origin === v2.url));
await v1.stop();

const paidAtDeploy = paid;
await until(() => paid >= paidAtDeploy + 20);
open = false;
await customers;
await until(() => mailbox.size >= paid);
assert.equal((await call("/health")).status, 200);

// A shutdown answers a request that has begun. "100 Continue" shows that this one has.
const body = JSON.stringify(place);
const last = request(`${v2.url}/orders/last`, {
  method: "POST",
  headers: { "idempotency-key": "key-2", "content-length": body.length, expect: "100-continue" },
});
await once(last, "continue");
const stopped = v2.stop();
const [response] = await once(last.end(body), "response");
assert.equal(response.resume().statusCode, 201);
await stopped;

const models = postgres(modelsUrl);
const [rows] = await models`select count(*)::int as paid from orders where status = 'paid'`;
await models.end();
assert.equal(rows?.paid, paid);
assert.equal(mailbox.size, paid);
console.log(`${paid} orders paid, each with one receipt, and no failed or stale read`);
