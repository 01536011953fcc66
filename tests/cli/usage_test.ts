import { assert, assertEquals, assertMatch } from "@std/assert";
import fc from "fast-check";
import manifest from "../../package.json" with { type: "json" };
import { eventJson } from "../../src/cli/event_line.ts";
import { duration } from "../../src/cli/format.ts";
import { advanceText } from "../../src/cli/progress.ts";
import { trends } from "../../src/cli/trends.ts";
import { urlProblem } from "../../src/cli/url_problem.ts";
import { bundleForNode } from "../../tools/faults/bundle_for_node.ts";
import { hasNode } from "../../tools/faults/mod.ts";
import { until } from "../support/mod.ts";
import { assertFails, assertInert, DENO, execute, MAIN, MODULE, setup, tidemark } from "./setup.ts";

Deno.test("help has examples, and the version is the package's", async () => {
  const help = await tidemark(["rebuild", "--help"], { DATABASE_URL: "postgres://u:hunter2@h/d" });
  assertEquals([help.code, help.out.includes("hunter2")], [0, false]);
  assertMatch(help.out, /--url.*Examples:\n {2}tidemark rebuild/s);
  assertEquals((await tidemark(["--version"])).lines, [manifest.version]);
});

Deno.test("without a URL it connects nowhere, even when the PG variables name a server", async () => {
  await using db = await setup();
  const { hostname: PGHOST, port: PGPORT, username: PGUSER } = new URL(db.url);
  const env = { PGHOST, PGPORT, PGUSER, PGDATABASE: db.name, DATABASE_URL: "" };
  assertFails(await tidemark(["status"], env), 2, /--url, or set DATABASE_URL/);
});

Deno.test("a wrong URL, option or argument gives one line without the password", async () => {
  await using db = await setup();
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const closed = `127.0.0.1:${listener.addr.port}`;
  listener.close();
  const url = `postgres://app:hun@te#r2 '@${closed}/shop`;
  const cases: [string[], number, RegExp][] = [
    [["status", "--url", url], 3, /Cannot connect.*ECONNREFUSED/],
    [["status", "--url", `postgres://app:hun/ter2@${closed}/shop`], 2, /%2F/],
    [["status", "--url", `${db.url}_missing\r\n`], 3, /_missing\\?" does not exist/],
    [["status", `--ulr=app:hunter2@${closed}`], 2, /unknown option '--ulr'/],
    [[url], 2, /unknown command/],
    [["run", url], 2, /no file/],
  ];
  for (const [args, code, line] of cases) {
    const ran = await tidemark(args);
    assertFails(ran, code, line);
    assert(!/hun|r2/.test(ran.err + ran.out), ran.err);
  }
});

Deno.test("a URL is refused when a part of its password could pass for the host", () => {
  for (
    const url of [
      "u:p@h/d",
      "mysql://h",
      "postgres://u:pw",
      "postgres://u:1?x@h",
      "postgres://u:a@b/c@h",
    ]
  ) {
    assert(urlProblem(url), url);
  }
  for (const rest of ["u:p%2F@h:1/d", "u:p@#%@[::1]:5432,b/d?sslmode=require", "/d?host=/tmp"]) {
    assertEquals(urlProblem(`postgresql://${rest}`), undefined);
  }
});

Deno.test("an event's JSON is inert, and parses back to any stored text", () => {
  const text = fc.string({
    unit: fc.integer({ min: 0, max: 0x2070 }).map((code) => String.fromCharCode(code)),
  });
  fc.assert(
    fc.property(text, fc.dictionary(text, text), (stream, value) => {
      const data = JSON.stringify(value, null, "\t");
      const place = { id: "a", position: 1, version: 1, recordedAt: 0 };
      const line = eventJson({ ...place, stream, type: stream, data, metadata: `x${stream}` });
      assertInert(line);
      const event = JSON.parse(line);
      assertEquals(
        [line.includes("\n"), event.stream, event.data, event.metadataText],
        [false, stream, JSON.parse(data), `x${stream}`],
      );
    }),
    { seed: 1 },
  );
});

Deno.test("rates, trends and time left follow from the readings", () => {
  let now = 0;
  const trendOf = trends(() => now += 500);
  const look = (position: number, events: number) =>
    trendOf("a", { position, lag: { events, seconds: 1 } });
  assertEquals([look(0, 50), look(100, 90), look(400, 10), look(5, 500)], [
    undefined,
    { rate: 200, trend: "rising" },
    { rate: 400, trend: "falling" },
    undefined,
  ]);
  assertEquals(
    advanceText({ fraction: 0.25, events: 60_000, seconds: 30 }),
    " 25%  2,000 events/s  1m30s left",
  );
  assertEquals([0.24, 59.6, 3700, 90_000].map(duration), ["0.2s", "1m0s", "1h1m", "1d1h"]);
});

Deno.test("on a terminal it asks first, and colours unless NO_COLOR is set", {
  ignore: Deno.build.os !== "linux",
}, async () => {
  await using db = await setup();
  await db.add("a", 1);
  await db.succeed(["run", MODULE, "totals"]);
  const onTerminal = (args: string[], input: string, NO_COLOR = "") => {
    const line = [...DENO, ...args].map((part) => `'${part}'`).join(" ");
    const env = { DATABASE_URL: db.url, TERM: "xterm", NO_COLOR };
    return execute(["script", "-qec", line, "/dev/null"], env, input);
  };
  const declined = await onTerminal(["reset", MODULE, "totals"], "\n");
  assertMatch(declined.out, /empties totals.*\[y\/N\].*Nothing was changed/s);
  assertEquals([declined.code, await db.total()], [1, 1]);
  const agreed = await onTerminal(["reset", MODULE, "totals"], "y\n");
  assertEquals([agreed.code, await db.total()], [0, null]);
  assert((await onTerminal(["tail"], "")).out.includes("\x1b[36ma"));
  assert(!(await onTerminal(["tail"], "", "1")).out.includes("\x1b"));
});

Deno.test(
  "on Node it migrates, runs, stops and explains TypeScript",
  { ignore: !hasNode },
  async () => {
    await using db = await setup([]);
    const program = [Deno.env.get("NODE_BIN") || "node", await bundleForNode(MAIN)];
    const node = (...args: string[]) => execute([...program, ...args, "--url", db.url]);
    assertEquals((await node("migrate")).code, 0);
    await db.add("a", 1, 2);
    await using runner = await db.start(["run", await bundleForNode(MODULE), "-c"], "node");
    await until(async () => await db.total() === 3);
    assertMatch((await node("status")).out, /totals +Leading +2 +0/);
    runner.signal("SIGTERM");
    assertEquals((await runner.exited).code, 0);
    if ((await execute([program[0], "-p", "!process.features.typescript"])).out === "true\n") {
      assertFails(await node("run", MODULE), 2, /cannot import TypeScript/);
    }
  },
);
