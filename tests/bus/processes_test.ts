import { assertEquals } from "@std/assert";
import { hasNode, spawnScript, startProxy } from "../../tools/faults/mod.ts";
import { unwrap } from "../support/mod.ts";
import { range, recorder, setup } from "./setup.ts";

const script = new URL("./fixtures/subscriber.ts", import.meta.url);

for (const runtime of ["deno", "node"]) {
  const ignore = runtime === "node" && !hasNode;

  Deno.test(`a ${runtime} process exits unaided however its bus stops`, { ignore }, async () => {
    await using t = await setup();
    await t.append(1);
    for (const scenario of ["closeAtOnce", "close", "signal", "poolEnded"]) {
      await using child = await spawnScript(script, { runtime, args: [t.url, scenario] });
      assertEquals([(await child.exited).code, child.lines.at(-1)], [0, "pool works"], scenario);
      if (scenario !== "poolEnded") assertEquals(child.stderr, "", scenario);
    }
  });
}

Deno.test("a process exits unaided when it closes its bus with the server down", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  await using live = await spawnScript(script, { args: [proxy.url, "closeOnInput"] });
  await live.line("subscribed");
  proxy.refuse();
  proxy.cut();
  live.send("close");
  await using late = await spawnScript(script, { args: [proxy.url, "close"] });
  assertEquals([(await live.exited).code, (await late.exited).code], [0, 0]);
  assertEquals(late.lines, ["Database", "no server"]);
});

Deno.test("500 events of 1 MB are delivered under a heap of 256 MB", async () => {
  await using t = await setup();
  const events = [{ type: "noted", data: "x".repeat(1_000_000) }];
  for (const _ of range(1, 500)) {
    unwrap(await t.store.append({ stream: "s", expect: "any", events }));
  }
  await using child = await spawnScript(script, { args: [t.url, "large"], heapMb: 256 });
  assertEquals([(await child.exited).code, child.lines[0]], [0, "500000000"]);
});

Deno.test("a frozen instance loses its subscription, and handles no more when thawed", async () => {
  await using t = await setup();
  await t.append([1, 2, 3]);
  await using child = await spawnScript(script, { args: [t.url, "slow"] });
  await child.line("handling 1");
  child.signal("SIGSTOP");
  const handler = recorder();
  unwrap(await t.bus().subscribe("a", handler));
  await t.reaches("a", 3);
  child.send("return");
  child.signal("SIGCONT");
  await child.line("Database");
  assertEquals([handler.got, child.lines], [[1, 2, 3], ["handling 1", "Database"]]);
  assertEquals((await t.row("a")).position, 3);
});
