import { assert, assertEquals } from "@std/assert";
import { err, errAsync, ok } from "neverthrow";
import * as v from "valibot";
import { errorFeed } from "../../src/bus/error_feed.ts";
import { skipEvent } from "../../src/core/handler.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { counting, NEVER, range, recorder, setup } from "./setup.ts";

const LONG_WAIT = { retry: { initialDelayMs: NEVER, maxDelayMs: NEVER } };

function printed() {
  const [lines, original] = [[], console.error];
  console.error = (_format, line) => lines.push(line);
  return { lines, [Symbol.dispose]: () => void (console.error = original) };
}

Deno.test("a failed event is retried on a fresh payload, and those before it are not", async () => {
  await using t = await setup();
  await t.append(range(1, 3).map((n) => ({ n })));
  const fails = [
    () => {
      throw new Error("thrown");
    },
    () => Promise.reject(undefined),
    () => err("returned"),
    () => errAsync("later"),
    () => ok(),
  ];
  const [calls, bus] = [[], t.bus()];
  unwrap(
    await bus.subscribe("a", ({ data }, { attempt }) => {
      calls.push([data.n, attempt]);
      return data.n++ === 2 && fails[attempt - 1]();
    }),
  );
  await t.reaches("a", 3);
  assertEquals(calls, [[1, 1], ...range(1, 5).map((attempt) => [2, attempt]), [3, 1]]);
  assertEquals(
    bus.seen.map(({ kind, subscription, event, attempt }) => [
      kind,
      subscription,
      event.position,
      attempt,
    ]),
    range(1, 4).map((attempt) => ["Application", "a", 2, attempt]),
  );
  assertEquals([bus.seen[2].cause, (await t.row("a")).failure], ["returned", null]);
});

Deno.test("a back-off is stored, and holds under wake-ups and for other instances", async () => {
  await using t = await setup();
  await t.append([1, 2]);
  const handler = recorder(({ data }) => data === 2 && err(new Error("no route\0")));
  const stores = [counting(t.store), counting(t.store)];
  const bus = t.bus({ ...LONG_WAIT, pollIntervalMs: 2 }, stores[0]);
  unwrap(await bus.subscribe("a", handler));
  await bus.error("Application");
  unwrap(await t.bus({ pollIntervalMs: 2 }, stores[1]).subscribe("a", handler));
  for (const n of range(3, 20)) await t.append(n);
  await Promise.all(stores.map((store) => store.polls(5)));
  assertEquals(handler.got, [1, 2]);
  const { position, failure } = await t.row("a");
  assertEquals([position, failure.kind, failure.event.position, failure.attempts], [
    ...[1, "Application", 2, 1],
  ]);
  assert(failure.message.includes("no route") && failure.retryAt > new Date());
});

Deno.test("attempts count on across instances, and come without a poll", async () => {
  await using t = await setup();
  await t.append(1);
  const attempts = [];
  const handler = (_, { attempt }) => (attempts.push(attempt), attempt < 12 && err("no"));
  for (const _ of [1, 2]) unwrap(await t.bus({ pollIntervalMs: NEVER }).subscribe("a", handler));
  await t.reaches("a", 1);
  assertEquals(attempts, range(1, 12));
});

Deno.test("an event that cannot be decoded is never passed", async () => {
  await using t = await setup();
  await t.append([1, "two", 3]);
  const [bus, handler] = [t.bus(), recorder()];
  unwrap(await bus.subscribe("a", handler, { events: { noted: v.number() } }));
  await until(() => bus.seen.length >= 3);
  await bus.close();
  const { position, failure } = await t.row("a");
  assertEquals([handler.got, position, failure.kind], [[1], 1, "Decode"]);
  unwrap(await t.bus().subscribe("a", handler, { events: { noted: v.any() } }));
  await t.reaches("a", 3);
  assertEquals(handler.got, [1, "two", 3]);
});

Deno.test("skipEvent moves on, and the store's observer hears of everything", async () => {
  const [notices, around] = [[], []];
  const observer = {
    notify: (notice) => notice.consumer && notices.push(notice),
    around: (consumer, event, run) => (around.push([consumer.name, event.position]), run()),
  };
  await using t = await setup({ observer });
  await t.append([1, 2, 3]);
  unwrap(
    await t.bus({ maxBatchMs: NEVER }).subscribe(
      "a",
      ({ data }, { attempt }) => data === 2 && (attempt === 1 ? err("no") : ok(skipEvent())),
    ),
  );
  await until(() => notices.length === 4);
  assertEquals(
    notices.map(({ kind, position, event, attempt }) => [
      kind,
      position ?? event?.position ?? attempt,
    ]),
    [["Progressed", 1], ["Retrying", 1], ["Skipped", 2], ["Progressed", 3]],
  );
  assertEquals([notices[3].events, notices[3].head], [1, 3]);
  assertEquals(around, [["a", 1], ["a", 2], ["a", 2], ["a", 3]]);
});

Deno.test("middleware wraps at subscribe time, the first outermost", async () => {
  await using t = await setup();
  const [bus, calls] = [t.bus(), []];
  const noting = (label) => (next) => async (event, context) => {
    calls.push(`${label} ${context.subscription}`);
    await next(event, context);
    calls.push(`/${label}`);
  };
  bus.use(noting("outer"));
  bus.use(noting("inner"));
  unwrap(await bus.subscribe("a", () => void calls.push("handler")));
  bus.use(noting("late"));
  await t.reaches("a", await t.append(1));
  assertEquals(calls, ["outer a", "inner a", "handler", "/inner", "/outer"]);
});

Deno.test("middleware that drops the result of next cannot lose a returned Err", async () => {
  await using t = await setup();
  await t.append(1);
  const bus = t.bus(LONG_WAIT);
  bus.use((next) => async (event, context) => void await next(event, context));
  unwrap(await bus.subscribe("a", () => err("no")));
  assertEquals((await bus.error("Application")).cause, "no");
  assertEquals((await t.row("a")).position, 0);
});

Deno.test("a middleware or observer that throws rejects nothing unhandled", async () => {
  await using t = await setup();
  await t.append(1);
  const boom = () => {
    throw new Error("boom");
  };
  const bus = t.bus({ observer: { notify: () => Promise.reject(new Error()), around: boom } });
  bus.use((next) => (event, context) => context.attempt < 3 ? boom() : next(event, context));
  const handler = recorder();
  unwrap(await bus.subscribe("a", handler));
  await t.reaches("a", 1);
  assertEquals([handler.got, bus.seen.length], [[1], 2]);
  for (const broken of [boom, () => 1, undefined]) {
    const other = t.bus();
    other.use(broken);
    unwrapErr(await other.subscribe("b", handler), "Configuration");
  }
});

Deno.test("with no reader, failures are printed without the payload, and buffered", async () => {
  await using t = await setup();
  using output = printed();
  await t.append("secret");
  const bus = t.quietBus({ retry: { initialDelayMs: 0 } });
  unwrap(
    await bus.subscribe("a", ({ data }, { attempt }) => attempt <= 70 && err(new Error(data))),
  );
  await t.reaches("a", 1);
  await bus.close();
  assertEquals(output.lines.length, 70);
  assert(output.lines[0].includes('subscription "a" failed on the "noted" event at position 1'));
  assertEquals(output.lines.filter((line) => line.includes("secret")), []);
  assertEquals((await Array.fromAsync(bus.errors())).map(({ attempt }) => attempt), range(1, 64));
  assertEquals(bus.errors().dropped, 6);
});

Deno.test("errors are printed only while no reader is attached", async () => {
  using output = printed();
  const feed = errorFeed();
  const error = (message) => ({ kind: "Database", subscription: "a", message });
  const reader = feed.errors[Symbol.asyncIterator]();
  feed.push(error("read"));
  assertEquals((await reader.next()).value.message, "read");
  const pending = reader.next();
  await reader.return();
  assertEquals((await pending).done, true);
  feed.push(error("printed"));
  feed.end();
  assertEquals(output.lines, ['tidemark: subscription "a": printed']);
  assertEquals(await Array.fromAsync(feed.errors), [error("printed")]);
});

Deno.test("a failure that the database's encoding cannot spell repeats nothing before it", async () => {
  for (
    const [encoding, stored] of [["UTF8", "can’t"], ["LATIN1", "can\\342\\200\\231t"]]
  ) {
    await using t = await setup({
      clauses: `template template0 encoding '${encoding}' locale 'C'`,
    });
    await t.append([1, 2]);
    const handler = recorder(({ data }) => data === 2 && Promise.reject(new Error("can’t")));
    unwrap(await t.bus().subscribe("a", handler));
    await handler.has(3);
    assertEquals(handler.got.slice(0, 3), [1, 2, 2]);
    assert((await t.row("a")).failure.message.includes(stored));
  }
});
