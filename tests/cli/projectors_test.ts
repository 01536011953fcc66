import { assertEquals, assertMatch } from "@std/assert";
import { until } from "../support/mod.ts";
import { assertFails, assertInert, fixture, MODULE, setup, tidemark } from "./setup.ts";

type Db = Awaited<ReturnType<typeof setup>>;

/** Holds the lock that `totals` waits for when it meets 13. */
async function holdAt13(db: Db) {
  const holder = db.connect({ max: 1 });
  await holder`select pg_advisory_lock(13)`;
  return {
    reached: () =>
      until(() =>
        db.sql`select from pg_stat_activity where datname = ${db.name} and wait_event = 'advisory'`
      ),
    release: () => holder.end(),
  };
}

Deno.test("a module that cannot be used gets one line", async () => {
  assertFails(await tidemark(["run", fixture("throws")]), 2, /Error: API_KEY is not set\n/);
  assertFails(await tidemark(["run", fixture("none")]), 2, /exports no projector/);
  assertFails(await tidemark(["run", MODULE, "total"]), 2, /only "totals", "seen"/);
  assertFails(await tidemark(["reset", MODULE, "--yes"]), 2, /Name some, or pass --all/);
});

Deno.test("run takes each export once, and goes on after one that fails", async () => {
  await using db = await setup();
  await db.add("a", 1, 2, -4);
  const stopped = await db.cli(["run", MODULE, "--source", "main"], { DECISION: "Stop" });
  assertFails(stopped, 1, /"totals".*position 3.*chose Stop/);
  assertEquals(stopped.lines, ["seen: caught up at position 3, 3 events applied."]);
  const status = await db.succeed(["status"]);
  assertMatch(status.out, /lane 1 .*totals +Halted +2 +1 .*negative/s);
  const halted = await db.cli(["run", MODULE, "totals", "-c"], { DECISION: "Fatal" });
  assertFails(halted, 1, /totals has halted/);
  assertInert(stopped.err, status.out, halted.err);
});

Deno.test("a projector writes through a client with its module's postgresOptions", async () => {
  await using db = await setup();
  await db.add("a", 1);
  await db.succeed(["run", fixture("camel")]);
  assertEquals([...await db.sql`select * from seen`], [{ position: 2 }]);
});

Deno.test("the stored source id is used, but never for another store", async () => {
  await using db = await setup();
  await using other = await setup();
  await db.add("a", 1);
  await db.succeed(["run", MODULE, "totals", "--source", "main"]);
  await db.add("a", 2);
  assertMatch((await db.succeed(["run", MODULE])).err, /seen starts with source id "main"/);
  assertFails(await db.cli(["run", MODULE, "--source", "b"]), 2, /"main", not "b".*--source/);
  const replay = ["replay", MODULE, "totals", "--yes", "--destination-url", db.url];
  assertFails(await other.cli(replay), 2, /another store.*--source "main"/);
  assertEquals(await db.total(), 3);
});

Deno.test("reset and replay say what they destroy, and need --yes without a terminal", async () => {
  await using db = await setup();
  await db.add("a", 1, 2, -1);
  await db.succeed(["run", MODULE, "totals", "--source", "main"]);
  await db.sql`update totals set total = 99`;
  for (const command of ["reset", "replay"]) {
    const refused = await db.cli([command, MODULE, "totals"]);
    assertFails(refused, 2, /empties totals, and deletes its progress and 1 skipped event.*--yes/);
  }
  assertEquals(await db.total(), 99);
  await db.succeed(["replay", MODULE, "totals", "--yes"]);
  assertEquals(await db.total(), 3);
  assertMatch((await db.succeed(["reset", MODULE, "--all", "-y"])).out, /--source "main"/);
  assertEquals(await db.total(), null);
});

Deno.test("a continuous run leads by lease, keeps others out and ends well on SIGTERM", async () => {
  await using db = await setup();
  await using runner = await db.start(["run", MODULE, "totals", "-c", "--leadership", "lease"]);
  await runner.line("totals: leading");
  await until(() => db.sql`select from tidemark.leadership where led and pid is null`);
  await db.add("a", 7);
  await until(async () => await db.total() === 7);
  assertFails(await db.cli(["reset", MODULE, "totals", "--yes"]), 6, /"totals"/);
  runner.signal("SIGTERM");
  assertEquals((await runner.exited).code, 0);
  assertEquals((await db.sql`select from tidemark.leadership where led`).count, 0);
});

Deno.test("one SIGINT lets the transaction commit, and a second does not wait", async () => {
  for (const twice of [false, true]) {
    await using db = await setup();
    await db.add("a", 13);
    const hold = await holdAt13(db);
    await using runner = await db.start(["run", MODULE]);
    await hold.reached();
    runner.signal("SIGINT");
    await until(() => runner.stderr.includes("Stopping"));
    if (twice) runner.signal("SIGINT");
    else await hold.release();
    assertEquals((await runner.exited).code, 130);
    assertEquals(await db.total(), twice ? null : 13);
    assertEquals((await db.sql`select from seen`).count, 0);
  }
});

Deno.test("rebuild swaps in changed columns, and an interrupted one can be abandoned", async () => {
  await using db = await setup();
  await db.add("a", 1, 13, 2);
  await db.succeed(["run", MODULE, "totals"]);
  await db.sql`update totals set total = 99`;
  const rebuild = ["rebuild", MODULE, "totals"];
  assertFails(await db.cli(rebuild), 2, /replaces totals.*--yes/);

  const hold = await holdAt13(db);
  await using first = await db.start([...rebuild, "--yes"]);
  await hold.reached();
  first.signal("SIGTERM");
  await until(() => first.stderr.includes("Stopping"));
  await hold.release();
  await first.line(/interrupted.*live tables are untouched/);
  assertEquals((await first.exited).code, 143);
  assertMatch((await db.succeed(["status"])).out, /totals +Rebuilding.*\n {2}rebuild/);
  assertMatch((await db.succeed([...rebuild, "--abandon", "-y"])).out, /rebuild abandoned/);
  assertEquals(await db.total(), 99);

  const file = await Deno.makeTempFile();
  await Deno.writeTextFile(file, "\ufeffalter table totals\r\n  add note text;\r\n");
  await db.succeed([...rebuild, "--alter-file", file, "-y"], { REVISION: "2" })
    .finally(() => Deno.remove(file));
  assertEquals([...await db.sql`select total, note from totals`], [{ total: 16, note: null }]);
});

Deno.test("skipped events are listed, redriven and discarded", async () => {
  await using db = await setup();
  await db.add("a", 100, -1, -2, -4);
  await db.succeed(["run", MODULE, "totals"]);
  const { out } = await db.succeed(["skipped", "list"]);
  assertMatch(out, /^totals: 3 skipped events\n +2 .*\{"n":-1\}\n.*negative/);
  assertInert(out);
  const redrive = ["skipped", "redrive", MODULE, "totals"];
  assertFails(await db.cli(redrive), 1, /3 events failed again/);
  await db.succeed([...redrive, "3"], { MENDED: "1" });
  assertEquals(await db.total(), 98);

  const discard = ["skipped", "discard", "totals"];
  assertFails(await db.cli([...discard, "--yes"]), 2, /positions.*--all/);
  assertFails(await db.cli([...discard, "--all"]), 2, /deletes 2 skipped events.*--yes/);
  await db.succeed([...discard, "2", "--yes"]);
  const left = await db.json(["skipped", "list", "totals"]);
  assertEquals(left.map(({ event, attempts }) => [event.data.n, attempts]), [[-4, 2]]);
});
