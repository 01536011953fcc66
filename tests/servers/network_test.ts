import { assertEquals } from "@std/assert";
import { runProjection } from "@tidemark/postgres";
import { startProxy } from "../../tools/faults/mod.ts";
import { range, record } from "../projection/setup.ts";
import { testDatabase, until, unwrap } from "../support/mod.ts";
import { recorder, subscribe, supervise, system } from "./setup.ts";

/** One database: `t` reaches it directly, and `far` reaches one side of it through `proxy`. */
async function setup(side: "source" | "destination", client = {}) {
  const stack = new AsyncDisposableStack();
  const db = stack.use(await testDatabase());
  const proxy = stack.use(await startProxy(db));
  const urls = { source: db.url, destination: db.url };
  const t = stack.use(system(urls));
  const far = stack.use(system({ ...urls, [side]: proxy.url }, client));
  await t.migrate();
  return Object.assign(stack, { t, far, proxy });
}

Deno.test("when the source stops forwarding, a deadline fires and work resumes", async () => {
  await using parts = await setup("source", { max: 8, cancel_timeout: 0.2 });
  const { t, far, proxy } = parts;
  await Promise.all(range(1, 8).map(() => far.store.sql`select pg_sleep(0.05)`));
  await using _runner = supervise(far.run);
  await using listener = await subscribe(far.store, { silenceTimeoutMs: 1000 });
  await listener.saved((await t.add([1])).position);
  await t.projected([1]);

  // The pool's connections never speak or close again, so only a deadline can free them.
  proxy.freeze("existing");
  await t.add([2, 3]);
  await t.projected([1, 2, 3]);
  await listener.got([1, 2, 3]);
});

for (const leadership of ["session", "lease"]) {
  Deno.test(`when the destination stops forwarding in mid-apply, work resumes (${leadership})`, async () => {
    await using parts = await setup("destination", { cancel_timeout: 0.2 });
    const { t, far, proxy } = parts;
    let calls = 0;
    const projector = recorder({
      async apply(event, { tx }) {
        await record(tx, event);
        if (++calls === 2) proxy.freeze("existing");
      },
    });
    await t.add([1, 2, 3]);
    await using runner = supervise(far.run, { leadership, leadershipTimeoutMs: 1000 }, projector);
    await runner.retried();
    await t.projected([1, 2, 3]);
    // What the old connection still had to say arrives late, and changes nothing.
    proxy.thaw();
    await t.add([4]);
    await t.projected([1, 2, 3, 4]);
  });
}

Deno.test("a supervisor stops when asked, though nothing is forwarded", async () => {
  await using parts = await setup("destination");
  const { t, far, proxy } = parts;
  await t.add([1]);
  const runner = supervise(far.run, { leadershipTimeoutMs: 1000 });
  await t.projected([1]);
  proxy.freeze();
  await runner[Symbol.asyncDispose]();
  unwrap(await runner.result);
});

/** Runs continuously until disposal. */
function runContinuously(run, pollIntervalMs) {
  const stop = new AbortController();
  const options = { ...run, mode: "continuous", pollIntervalMs, signal: stop.signal };
  const result = runProjection(recorder(), options);
  return {
    async [Symbol.asyncDispose]() {
      stop.abort();
      assertEquals(unwrap(await result).kind, "Cancelled");
    },
  };
}

Deno.test("while LISTEN cannot reconnect a runner polls, and wake-ups then come back", async () => {
  await using parts = await setup("source", { max: 1 });
  const { t, far, proxy } = parts;
  const listeners = () =>
    t.from`select pid from pg_stat_activity
      where datname = current_database() and query ilike 'listen %' and state = 'idle'`;
  async function cutListener() {
    const [{ pid }] = await until(listeners);
    proxy.refuse();
    await t.from`select pg_terminate_backend(${pid}::int)`;
    await until(async () => (await listeners()).length === 0);
  }
  {
    await using _polling = runContinuously(far.run, 20);
    await t.add([1]);
    await t.projected([1]);
    await cutListener();
    await t.add([2]);
    await t.projected([1, 2]);
    await proxy.accept();
  }
  // This one never polls, so only a wake-up can bring it an event.
  await using _woken = runContinuously(far.run, 3_600_000);
  await t.add([3]);
  await t.projected([1, 2, 3]);
  await cutListener();
  await t.add([4]);
  await proxy.accept();
  await t.projected([1, 2, 3, 4]);
  await t.add([5]);
  await t.projected([1, 2, 3, 4, 5]);
});

Deno.test("a leader that is cut off from its source alone makes way for a standby", async () => {
  await using parts = await setup("source");
  const { t, far, proxy } = parts;
  await using _cutOff = supervise(far.run);
  await t.add([1]);
  await t.projected([1]);
  await using _standby = supervise(t.run);
  proxy.freeze("all");
  await t.add([2]);
  await t.projected([1, 2]);
});
