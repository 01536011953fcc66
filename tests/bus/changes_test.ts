import { assert, assertEquals } from "@std/assert";
import { err } from "neverthrow";
import { someoneWaits } from "../store/setup.ts";
import { gate, until, unwrap, unwrapErr } from "../support/mod.ts";
import { counting, NEVER, range, recorder, setup } from "./setup.ts";

Deno.test("list shows stopped subscriptions too, and names stay text", async () => {
  await using t = await setup();
  const [bus, odd] = [t.bus(), `b'"\\; --`];
  await t.append(1);
  unwrap(await bus.subscribe(odd, () => {}));
  unwrap(await bus.subscribe("a", () => {}, { signal: AbortSignal.abort() }));
  await t.reaches(odd, 1);
  assertEquals(
    unwrap(await bus.list()).map(({ name, position, failure }) => [name, position, failure]),
    [["a", 0, null], [odd, 1, null]],
  );
  unwrapErr(await bus.move("c", 0), "SubscriptionNotFound");
  unwrapErr(await bus.remove("c"), "SubscriptionNotFound");
});

Deno.test("an idle instance follows a move made elsewhere", async () => {
  await using t = await setup();
  const handler = recorder();
  await t.append([1, 2, 3]);
  unwrap(await t.bus().subscribe("a", handler));
  await t.reaches("a", 3);
  assertEquals(unwrap(await t.bus().move("a", 1)).position, 1);
  await t.reaches("a", 3);
  unwrap(await t.bus().move("a", 5));
  await t.reaches("a", await t.append([4, 5, 6]));
  assertEquals(handler.got, [1, 2, 3, 2, 3, 6]);
});

Deno.test("a move waits for the running batch, whose save does not undo it", async () => {
  await using t = await setup();
  using held = gate();
  await t.append(range(1, 9));
  const handler = recorder(({ data }) => data === 1 && held.wait());
  unwrap(await t.bus({ maxBatchMs: 1 }).subscribe("a", handler));
  await held.reached;
  const moving = t.bus().move("a", 20);
  await someoneWaits(t.sql);
  held.open();
  unwrap(await moving);
  const handled = handler.got.length;
  await t.reaches("a", await t.append(range(10, 21)));
  assertEquals(handler.got.slice(handled), [21]);
});

Deno.test("a page that was read before a move is not delivered after it", async () => {
  await using t = await setup();
  using held = gate();
  await t.append([1, 2, 3]);
  const [bus, handler] = [t.bus({ lockConnections: 1, maxBatchMs: 1 }), recorder()];
  unwrap(await bus.subscribe("blocker", held.wait));
  await held.reached;
  unwrap(await bus.subscribe("a", handler, { startFrom: 2 }));
  await bus.error("LockPoolBusy");
  unwrap(await t.bus().move("a", 0));
  held.open();
  await t.reaches("a", 3);
  assertEquals(handler.got, [1, 2, 3]);
});

Deno.test("a move gives up on a handler that never returns, and says why", async () => {
  await using t = await setup();
  using held = gate();
  await t.append(1);
  unwrap(await t.bus().subscribe("a", held.wait));
  await held.reached;
  const error = unwrapErr(await t.bus({ silenceTimeoutMs: 600 }).move("a", 0), "Database");
  assert(error.transient && error.message.includes("a handler has held it"), error.message);
});

Deno.test("moving past a failing event clears the failure and ends the back-off", async () => {
  await using t = await setup();
  await t.append([1, 2]);
  const bus = t.bus({ pollIntervalMs: NEVER, retry: { initialDelayMs: NEVER, maxDelayMs: NEVER } });
  const handler = recorder(({ data }) => data === 1 && err("no"));
  unwrap(await bus.subscribe("a", handler));
  const { event } = await bus.error("Application");
  assertEquals(unwrap(await bus.move("a", event.position)).failure, null);
  await t.reaches("a", 2);
  assertEquals(handler.got, [1, 2]);
});

Deno.test("a removal stops every instance, and none brings the row back", async () => {
  await using t = await setup();
  const [here, there, handler] = [t.bus(), t.bus(), recorder()];
  for (const bus of [here, there]) unwrap(await bus.subscribe("a", handler));
  await t.reaches("a", await t.append(1));
  assertEquals(unwrap(await here.remove("a")).position, 1);
  await there.error("SubscriptionNotFound");
  await t.append(2);
  assertEquals([unwrap(await here.list()), handler.got], [[], [1]]);
  for (const bus of [here, there]) unwrap(await bus.subscribe("a", handler));
  await t.reaches("a", 2);
  assertEquals(handler.got, [1, 1, 2]);
});

Deno.test("old code does not pass an event that only the newer filter takes", async () => {
  await using t = await setup();
  const [older, newer, store] = [recorder(), recorder(), counting(t.store)];
  const old = t.bus({ maxBatchMs: 5 }, store);
  unwrap(await old.subscribe("a", older, { types: ["x"] }));
  unwrap(await t.bus().subscribe("a", newer, { types: ["x", "y"], signal: AbortSignal.abort() }));
  for (const [n, type] of ["x", "z", "y", "x"].entries()) await t.append(n + 1, { type });
  await until(() => old.seen.some(({ message }) => message.includes("position 3")));
  await store.polls(3);
  assertEquals(old.seen.map(({ kind }) => kind), ["FilterMismatch", "FilterMismatch"]);
  assertEquals([older.got, (await t.row("a")).position < 3], [[1], true]);
  unwrap(await t.bus().subscribe("a", newer, { types: ["y", "x"] }));
  await t.reaches("a", 4);
  assertEquals([newer.got[0], older.got.length + newer.got.length], [3, 3]);
});

Deno.test("a narrower filter takes effect at once, even past a failing event", async () => {
  await using t = await setup();
  await t.append(1, { type: "y" });
  const old = t.bus();
  unwrap(await old.subscribe("a", () => err("no")));
  await old.error("Application");
  await old.close();
  const handler = recorder();
  unwrap(await t.bus().subscribe("a", handler, { types: ["x"] }));
  await t.reaches("a", 1);
  assertEquals([handler.got, (await t.row("a")).failure], [[], null]);
});
