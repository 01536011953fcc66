// One instance of the "receipts" subscription. main.ts starts three.
import { once } from "node:events";
import process from "node:process";
import postgres from "postgres";
import { eventBus, eventStore } from "../../mod.ts";

const sql = postgres(process.env.DATABASE_URL!);
const bus = eventBus(eventStore(sql, { schema: "competing_consumers" }));

// The table stands for the outside world: a row is a mail that has been sent, and stays sent.
const subscribed = await bus.subscribe("receipts", async ({ position }) => {
  const [{ id }] = await sql`insert into competing_consumers.sent (position, pid)
                             values (${position}, ${process.pid}) returning id`;
  if (id < Number(process.env.CRASH_FROM)) return;

  // Whichever instance first finds itself a few events into a batch is killed there.
  const [saved] = (await bus.list()).unwrapOr([]);
  const crashed = await sql`
    insert into competing_consumers.crash select ${saved.position}, ${position}
    where ${position - saved.position >= 5} on conflict do nothing returning 1`;
  if (crashed.length > 0) process.kill(process.pid, "SIGKILL");
});
if (subscribed.isErr()) throw new Error(subscribed.error.message);
console.log("ready");

await once(process.stdin.resume(), "end");
await bus.close();
await sql.end();
