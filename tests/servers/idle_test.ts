import { assertEquals } from "@std/assert";
import { hasLocalServers, startProxy, startServer } from "../../tools/faults/mod.ts";
import { until } from "../support/mod.ts";
import { intercept, supervise, system } from "./setup.ts";

// Transaction ids are the whole server's, so this needs one that nothing else uses. No row can be
// updated or locked without one.
Deno.test("an idle leader and its standby use no transaction id in 1,000 polls", {
  ignore: !hasLocalServers,
}, async () => {
  await using server = await startServer({ settings: { autovacuum: "off" } });
  await using proxy = await startProxy(server);
  await using t = system({ source: server.url, destination: server.url });
  await using other = system({ source: proxy.url, destination: proxy.url });
  await t.migrate();
  await t.add([1]);

  let polls = 0;
  const source = intercept(t.run.source, "horizon", () => polls++);
  // The short time-out brings several heartbeats into the test.
  const options = { pollIntervalMs: 1, leadershipTimeoutMs: 4000 };
  await using _leader = supervise({ ...t.run, source }, options);
  await t.projected([1]);
  const nextId = async () =>
    (await t.to`select pg_snapshot_xmax(pg_current_snapshot()) as id`)[0].id;
  const before = await nextId();

  await using standby = supervise(other.run, options);
  polls = 0;
  await until(() => polls >= 1000 && proxy.roundTrips >= 15, "the polls", 120_000);
  assertEquals(await nextId(), before);
  assertEquals(standby.notices, []);
});
