import { assert, assertEquals, assertMatch, assertRejects } from "@std/assert";
import { eventBus, eventStore, projectionStore } from "../../mod.ts";
import { eventcoreLayout } from "../../src/core/layout.ts";
import { adoptTable } from "../../src/store/adopt/adopt_table.ts";
import { gate, unwrap } from "../support/mod.ts";
import { assertFails, assertInert, DENO, execute, MODULE, setup, tidemark } from "./setup.ts";

const positions = (events: { position: number }[]) => events.map(({ position }) => position);

Deno.test("a missing migration is named, and migrate installs both halves", async () => {
  await using db = await setup([]);
  assertFails(await db.cli(["status"]), 4, /holds no store. Run "tidemark migrate"/);
  await db.succeed(["migrate", "--only", "store"]);
  assertMatch((await db.succeed(["status"])).out, /No destination tables/);
  assertFails(await db.cli(["run", MODULE]), 4, /holds no destination/);
  await db.succeed(["migrate"]);
  unwrap(await db.destination.ready());
  await db.sql`insert into tidemark.store_migrations (version) values (99)`;
  assertFails(await db.cli(["read", "a"]), 4, /Upgrade/);
});

Deno.test("migrate --print needs no connection, and leaves migrate() nothing to do", async () => {
  await using db = await setup([]);
  const schema = `it's "odd"`;
  const { out, err } = await tidemark(["migrate", "--print", "--schema", schema]);
  assertEquals(err, "");
  await db.sql.unsafe(out);
  await db.sql.begin((tx) => tx.unsafe(out));
  const readOnly = db.connect({ connection: { default_transaction_read_only: true } });
  unwrap(await eventStore(readOnly, { schema }).migrate());
  unwrap(await projectionStore(readOnly, { schema }).migrate());
});

Deno.test("a destination in another database works with its store, and alone", async () => {
  await using db = await setup([]);
  await using other = await setup([]);
  const split = ["--destination-url", other.url];
  await db.succeed(["migrate", ...split]);
  assert((await db.destination.ready()).isErr() && (await other.store.readAll()).isErr());
  await db.add("a", 5);
  await db.succeed(["run", MODULE, "totals", ...split]);
  assertEquals(await other.total(), 5);
  assertMatch((await other.succeed(["status"])).out, /No store here.*totals +NoLeader +1 +\?/s);
  assertFails(await other.cli(["status", "--max-lag", "1"]), 4, /holds no store/);
  await other.succeed(["reset", MODULE, "totals", "--yes"]);
  assertEquals(await other.total(), null);
});

Deno.test("read and tail page, filter and limit", async () => {
  await using db = await setup();
  await db.add("a-1", ...Array(2500).keys());
  await db.add("b-1", 1, 2);
  unwrap(
    await db.store.append({ stream: "a-1", expect: 2500, events: [{ type: "end", data: 0 }] }),
  );
  const at = async (line: string) => positions(await db.json(line.split(" ")));
  assertEquals(await at("read a-1"), [...Array(2501).keys(), 2503].slice(1));
  assertEquals(await at("read a-1 --backwards --from 2000 -n 2"), [2000, 1999]);
  assertEquals(await at("read a-1 --type end --limit 1"), [2503]);
  assertEquals(await at("tail -n 3 --prefix a-"), [2499, 2500, 2503]);
  assertEquals(await at("tail --pattern [b]-? --type added"), [2501, 2502]);
  assertEquals((await at("tail --after 7")).length, 2496);
  assertFails(await db.cli(["read", "c"]), 1, /no stream "c"/);

  const pipeline = ["bash", "-o", "pipefail", "-c", '"$@" | head -1', "-", ...DENO];
  const piped = await execute([...pipeline, "tail", "-f", "--after", "0", "--url", db.url]);
  assertEquals([piped.code, piped.err], [0, ""]);
  assertMatch(piped.out, /^ +1 {2}\S+Z {2}a-1 v1 {2}added {2}\{"n":0\}\n$/);
});

Deno.test("payloads keep every digit, and no stored control character is printed raw", async () => {
  await using db = await setup();
  const stream = "a\u202e";
  const data = '{\n "big": 12345678901234567890.10, "text": "\\u001b[2J\u009b\x7f\u2066"}';
  const write = `{"stream": "${stream}", "expect": 0, "events": [{"type": "t", "data": ${data}}]}`;
  await db.sql`select tidemark.append(${write}::text::json)`;
  for (const args of [["read", stream, "--json"], ["tail", "--json"], ["tail"]]) {
    const { out, lines } = await db.succeed(args);
    assertInert(out);
    assertEquals([lines.length, out.includes("12345678901234567890.10")], [1, true]);
    if (args.includes("--json")) assertEquals(JSON.parse(out).data, JSON.parse(data));
  }
});

Deno.test("tail --follow waits for a slow commit, and outlives a lost connection", async () => {
  await using db = await setup();
  await db.add("a", 1, 2);
  using commit = gate();
  const slow = db.store.transaction(async (tx) => {
    await db.store.append({ stream: "slow", expect: 0, events: [{ type: "t", data: 0 }] }, { tx });
    await commit.wait();
  });
  await commit.reached;
  await db.add("a", 4);
  assertMatch((await db.succeed(["status"])).out, /open append \(pid \d+.*delivery at 2/);
  await using tail = await db.start(["tail", "-f", "-n", "1", "--json"]);
  await tail.line('"position":2');
  commit.open();
  unwrap(await slow);
  await tail.line('"position":4');
  await db.sql`select pg_terminate_backend(pid) from pg_stat_activity
    where datname = ${db.name} and application_name = 'tidemark'`;
  await db.add("a", 5);
  await tail.line('"position":5');
  tail.signal("SIGINT");
  assertEquals((await tail.exited).code, 0);
  assertEquals(positions(tail.lines.map((line) => JSON.parse(line))), [2, 3, 4, 5]);
});

Deno.test("subscriptions are listed, checked, watched, moved and removed", async () => {
  await using db = await setup();
  const bus = eventBus(db.store);
  unwrap(await bus.subscribe("mailer", () => {}));
  await bus.close();
  await db.add("a", 1, 2, 3);
  const stored = async () => positions(unwrap(await eventBus(db.store).list()));
  assertMatch((await db.succeed(["subscriptions", "list"])).out, /mailer +Behind +0 +3/);
  assertFails(await db.cli(["status", "--max-lag", "1ms"]), 5, /behind: "mailer"/);
  assertEquals((await db.json(["status", "--max-lag", "1h"]))[0].head, 3);

  await using watch = await db.start(["status", "--watch", "--interval", "100ms"]);
  await watch.line(/mailer .* 0\/s +steady/);
  const move = ["subscriptions", "move", "mailer", "end"];
  assertFails(await db.cli(move), 2, /from position 0 to the end.*never be delivered.*--yes/);
  assertEquals(await stored(), [0]);
  await db.succeed([...move, "--yes"]);
  await watch.line(/mailer +CaughtUp +3 .* [1-9]\d*\/s +falling/);
  watch.signal("SIGTERM");
  assertEquals((await watch.exited).code, 0);

  assertFails(await db.cli(["subscriptions", "remove", "mailer"]), 2, /deletes.*--yes/);
  assertEquals(await stored(), [3]);
  await db.succeed(["subscriptions", "remove", "mailer", "-y"]);
  assertEquals(await stored(), []);
});

Deno.test("an adopted table needs no layout, and migrate leaves it working", async () => {
  await using db = await setup([]);
  await db.sql`create table eventcore_events (
    event_id uuid primary key default gen_random_uuid(), stream_id text not null,
    stream_version bigint not null, event_type text not null default 'added', event_data jsonb,
    metadata jsonb, created_at timestamptz not null default now())`;
  const insert = (n: number) =>
    db.sql`insert into eventcore_events (stream_id, stream_version, event_data)
      values ('a', ${n}, ${db.sql.json({ n })})`;
  await insert(1);
  unwrap(await adoptTable(db.sql, { layout: eventcoreLayout }).migrate());
  assertMatch((await db.succeed(["migrate"])).out, /adoption.*destination/s);
  const { out: script } = await tidemark(["migrate", "--print"]);
  await assertRejects(async () => await db.sql.unsafe(script));
  await insert(2);
  for (const args of [["read", "a"], ["tail"]]) {
    assertEquals((await db.json(args)).map(({ data }) => data.n), [1, 2]);
  }
  await db.succeed(["run", MODULE, "totals"]);
  assertEquals(await db.total(), 3);
  assertEquals((await db.json(["status"]))[0].projectors[0].lag.events, 0);
  assertEquals((await db.succeed(["subscriptions", "list"])).lines, ["No subscriptions."]);
});
