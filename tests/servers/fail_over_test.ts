import { assertStringIncludes } from "@std/assert";
import { runProjection } from "@tidemark/postgres";
import { hasLocalServers, startProxy, startServer } from "../../tools/faults/mod.ts";
import { record } from "../projection/setup.ts";
import { gate, testDatabase, until, unwrapErr } from "../support/mod.ts";
import { range, recorder, subscribe, supervise, system } from "./setup.ts";

const ignore = !hasLocalServers;

/** One side is a primary with a synchronous standby, behind a proxy. The other stays up. */
async function setup(side: "source" | "destination") {
  const stack = new AsyncDisposableStack();
  const primary = stack.use(await startServer());
  const standby = stack.use(await primary.standby({ synchronous: true }));
  const proxy = stack.use(await startProxy(primary));
  const { url } = stack.use(await testDatabase());
  const t = stack.use(system({ source: url, destination: url, [side]: proxy.url }));
  await t.migrate();
  return Object.assign(stack, { t, primary, standby, proxy, url });
}

Deno.test(
  "a source that is a standby is refused, and work resumes on its promotion",
  { ignore },
  async () => {
    await using parts = await setup("source");
    const { t, primary, standby, proxy, url } = parts;
    await using runner = supervise(t.run);
    await using listener = await subscribe(t.store);
    await t.add([1, 2]);
    await t.projected([1, 2]);
    await listener.saved(2);

    await using misled = system({ source: standby.url, destination: url });
    const once = { retry: { maxAttempts: 1 } };
    await until(() => misled.from`select from tidemark.events`.catch(() => []));
    const refused = await runProjection(recorder({ name: "other" }), { ...misled.run, ...once });
    assertStringIncludes(unwrapErr(refused, "Database").message, "this server is a standby");

    await t.add([3, 4]);
    await primary.crash();
    proxy.retarget(standby);
    await runner.retried("25006");
    await standby.promote();
    await t.add([5, 6]);
    await t.projected(range(1, 6));
    await listener.got(range(1, 6));
  },
);

Deno.test(
  "when the destination fails over in mid-apply, each effect happens once",
  { ignore },
  async () => {
    await using parts = await setup("destination");
    const { t, primary, standby, proxy } = parts;
    const failOver = gate();
    const pausing = recorder({
      async apply(event, { tx }) {
        await record(tx, event);
        if (event.data.n === 4) await failOver.wait();
      },
    });
    await t.add(range(1, 6));
    await using runner = supervise(t.run, { maxEventsPerTransaction: 2 }, pausing);
    await using _standby = supervise(t.run, { maxEventsPerTransaction: 2 }, pausing);
    using _ = failOver;
    await failOver.reached;

    await primary.crash();
    proxy.retarget(standby);
    failOver.open();
    await runner.retried();
    await standby.promote();
    await t.add([7]);
    await t.projected(range(1, 7));
  },
);
