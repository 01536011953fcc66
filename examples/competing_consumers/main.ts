// Three processes share one subscription while four writers append. One is killed in mid-batch.
// Run it with: deno task example examples/competing_consumers/main.ts
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { Result } from "neverthrow";
import postgres from "postgres";
import { eventBus, eventStore } from "../../mod.ts";

const [WRITERS, APPENDS, EVENTS] = [4, 30, 10];

function must<Value>(result: Result<Value, { message: string }>): Value {
  if (result.isErr()) throw new Error(result.error.message);
  return result.value;
}

const sql = postgres(process.env.DATABASE_URL!);
const store = eventStore(sql, { schema: "competing_consumers" });
must(await store.migrate());
await sql`create table competing_consumers.sent (id serial, position int, pid int)`;
await sql`create table competing_consumers.crash (saved int, at int, once bool unique default true)`;

const script = fileURLToPath(new URL("./consumer.ts", import.meta.url));
const consumers = [1, 2, 3].map(() =>
  spawn(process.execPath, ["run", "-A", script], {
    env: { ...process.env, CRASH_FROM: "450" },
    stdio: ["pipe", "pipe", "inherit"],
  })
);
const exits = consumers.map((consumer) => once(consumer, "exit"));
await Promise.all(consumers.map(({ stdout }) => once(stdout, "data")));

const appended: number[] = [];
await Promise.all(Array.from({ length: WRITERS }, async (_, writer) => {
  for (let order = 0; order < APPENDS; order++) {
    const events = Array.from({ length: EVENTS }, () => ({ type: "order-paid", data: { order } }));
    must(await store.append({ stream: `till-${writer}`, expect: order * EVENTS, events }));
  }
  const { events } = must(await store.readStream(`till-${writer}`));
  appended.push(...events.map(({ position }) => position));
}));
appended.sort((a, b) => a - b);

await using bus = eventBus(store);
while (must(await bus.list())[0].position < appended.at(-1)!) await sleep(50);
consumers.forEach(({ stdin }) => stdin.on("error", () => {}).end());
const killed = (await Promise.all(exits)).filter(([, signal]) => signal === "SIGKILL");

const sent = await sql`select position, pid from competing_consumers.sent order by id`;
const [{ saved, at }] = await sql`select saved, at from competing_consumers.crash`;
await sql.end();

// Everything up to the crash, and then everything after the last position that had been saved.
assert.equal(killed.length, 1);
assert.deepEqual(sent.map(({ position }) => position), [
  ...appended.filter((position) => position <= at),
  ...appended.filter((position) => position > saved),
]);
for (const [pid, rows] of Map.groupBy(sent, ({ pid }) => pid)) {
  console.log(`Process ${pid} handled ${rows.length} events.`);
}
console.log(`One was killed at position ${at}, in the batch that began after ${saved}.`);
console.log(
  `All ${appended.length} events were handled in order; ` +
    `${sent.length - appended.length} were repeated, all from that batch.`,
);
