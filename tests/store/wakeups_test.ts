import { assert, assertEquals } from "@std/assert";
import { wakeupListener } from "../../src/postgres/wakeups.ts";
import { eventStore } from "../../src/store/event_store.ts";
import { hasNode, spawnScript, startProxy } from "../../tools/faults/mod.ts";
import { until, unwrap } from "../support/mod.ts";
import { range, setup, write } from "./setup.ts";

Deno.test("every way to append wakes all watchers, over one connection", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  const watched = eventStore(t.connect({}, proxy));
  let wakes = 0;
  const broken = watched.source("a").watch(() => assert(false));
  const unwatch = watched.source("b").watch(() => wakes++);
  await until(() => wakes === 1);
  const appends = [
    () => t.store.append(write("a", "any", 1)),
    () => t.store.transaction((tx) => t.store.append(write("a", "any", 1), { tx })),
    () => t.sql.begin((tx) => t.store.append(write("a", "any", 1), { tx })),
    () => t.sql`select tidemark.append(${t.sql.json(write("a", "any", 1))}::json)`,
  ];
  for (const [n, append] of appends.entries()) {
    if (n === 2) await Promise.all([broken(), broken()]);
    await append();
    await until(() => wakes === n + 2);
  }
  assertEquals(proxy.connections, 1);
  await unwatch();
  await until(() => proxy.connections === 0);
});

Deno.test("an append takes one round trip, and a burst's wake-ups are coalesced", async () => {
  await using t = await setup();
  const sent: string[] = [];
  const store = eventStore(t.connect({ debug: (_, text) => sent.push(text) }));
  unwrap(await store.readStream("a"));
  sent.length = 0;
  unwrap(await store.append(write("a", 0, 1)));
  assertEquals(sent.filter((text) => !text.includes("pg_notify")).length, 1);
  (await Promise.all(range(200).map((n) => store.append(write(`s${n}`, 0, 1))))).forEach(unwrap);
  assert(sent.filter((text) => text.includes("pg_notify")).length < 10);
});

Deno.test("the listener comes back after a cut, and wakes its watchers", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  let wakes = 0;
  const unwatch = eventStore(t.connect({}, proxy)).source("s").watch(() => wakes++);
  await until(() => wakes === 1);
  proxy.refuse();
  proxy.cut();
  await until(() => proxy.connections === 0);
  // Long enough for some attempts to be refused. The test holds however many are.
  await t.sql`select pg_sleep(0.2)`;
  await proxy.accept();
  await until(() => wakes === 2);
  unwrap(await t.store.append(write("a", 0, 1)));
  await until(() => wakes === 3);
  await unwatch();
});

Deno.test("the listener replaces a connection that has gone silent", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  let wakes = 0;
  const unwatch = wakeupListener(t.connect({}, proxy), "tidemark", 500)(() => wakes++);
  const before = await until(() => wakes);
  proxy.freeze("existing");
  await until(() => wakes > before);
  await unwatch();
});

const fixture = (name: string) => new URL(`./fixtures/${name}.ts`, import.meta.url);

for (const trouble of ["freeze", "refuse"] as const) {
  Deno.test(`a process exits after its last unwatch (${trouble})`, async () => {
    await using t = await setup();
    await using proxy = await startProxy(t);
    await using script = await spawnScript(fixture("watch"), { args: [proxy.url] });
    await script.line("woken");
    proxy[trouble]();
    if (trouble === "refuse") proxy.cut();
    script.send("stop");
    assertEquals((await script.exited).code, 0, script.stderr);
  });
}

for (const runtime of ["deno", "node"] as const) {
  const ignore = runtime === "node" && !hasNode;
  Deno.test(
    `ending the pool straight after an append still wakes (${runtime})`,
    { ignore },
    async () => {
      await using t = await setup();
      let heard = 0;
      await t.sql.listen("tidemark", () => heard++);
      await using script = await spawnScript(fixture("append_and_end"), { runtime, args: [t.url] });
      assertEquals((await script.exited).code, 0, script.stderr);
      assert(Number(script.lines.at(-1)) >= 2, script.lines.join());
      await until(() => heard === script.lines.length);
    },
  );
}
