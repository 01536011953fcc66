import { assertEquals } from "@std/assert";
import { err, ok } from "neverthrow";
import type { Decider } from "../../src/core/decider.ts";
import { eventStore } from "../../src/store/event_store.ts";
import { runCommand } from "../../src/store/run_command.ts";
import { startProxy } from "../../tools/faults/mod.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { drain, open, range, setup, someoneWaits, write } from "./setup.ts";

type Move = [stream: string | undefined, amount: number];

/** Moves amounts in and out of streams, whose sum may not fall below 0. */
function wallet() {
  const counted = { decisions: 0 };
  const decider: Decider<Move[], number> = {
    initial: () => 0,
    evolve: (sum, { data }) => sum + (data as number),
    decide: (moves, sum) => (
      counted.decisions++,
        moves.reduce((left, [, amount]) => left + amount, sum) < 0
          ? err({ short: sum })
          : ok(moves.map(([stream, data]) => ({ stream, type: "noted", data })))
    ),
  };
  return Object.assign(counted, decider);
}

const retry = { maxAttempts: 100, initialDelayMs: 1, maxDelayMs: 10 };

Deno.test("concurrent commands are decided again after a conflict, and never overdraw", async () => {
  await using t = await setup();
  unwrap(await t.store.append(write("a", 0, 5)));
  const results = await Promise.all(
    range(12).map((n) =>
      runCommand(t.store, wallet(), [[undefined, -1]], {
        streams: "a",
        retry,
        idempotencyKey: n % 2 ? `key${n}` : undefined,
      })
    ),
  );
  const refusals = results.filter((r) => r.isErr()).map((r) => unwrapErr(r, "CommandRefused"));
  assertEquals(refusals.map(({ refusal }) => refusal), range(7).map(() => ({ short: 0 })));
  assertEquals((await drain(t.source)).data, [5, -1, -1, -1, -1, -1]);
});

Deno.test("a command appends to several streams in the order decided", async () => {
  await using t = await setup();
  const options = { streams: ["a", "b", "c"], metadata: { by: "me" } };
  const done = await runCommand(t.store, wallet(), [["b", 1], ["a", 2], ["b", 3]], options);
  assertEquals(unwrap(done).versions, { a: 1, b: 2, c: 0 });
  const { events } = unwrap(await t.store.readAll());
  assertEquals(events.map((e) => [e.stream, e.data, e.metadata.by]), [
    ["b", 1, "me"],
    ["a", 2, "me"],
    ["b", 3, "me"],
  ]);
  for (const stream of ["unread", undefined]) {
    unwrapErr(await runCommand(t.store, wallet(), [[stream, 1]], options), "Configuration");
  }
});

Deno.test("no result rests on a stream that moved after it was read", async () => {
  await using t = await setup();
  for (const moves of [[["a", 1]], [], [["a", -99]]] as Move[][]) {
    const { tx, commit } = await open(t.sql);
    unwrap(await t.store.append(write("b", "any", 1), { tx }));
    const options = { streams: ["a", "b"], retry: { maxAttempts: 1 } };
    const pending = runCommand(t.store, wallet(), moves, options);
    await someoneWaits(t.sql);
    await commit();
    assertEquals(unwrapErr(await pending, "VersionConflict").stream, "b");
  }
});

for (const [what, amounts] of Object.entries({ events: [1], nothing: [], "a refusal": [-1] })) {
  Deno.test(`duplicates of a request that gives ${what} are decided once`, async () => {
    await using t = await setup({
      client: { max: 4 },
      settings: { default_transaction_isolation: "repeatable read" },
    });
    const decider = wallet();
    const moves = amounts.map((amount): Move => ["a", amount]);
    const run = () =>
      runCommand(eventStore(t.sql), decider, moves, { streams: "a", idempotencyKey: "k" });
    const [first, ...rest] = await Promise.all(range(10).map(run));
    assertEquals(first.isErr() && first.error.kind, amounts[0] < 0 && "CommandRefused");
    unwrap(await t.store.append(write("a", "any", 100)));
    for (const result of [...rest, await run()]) assertEquals(result, first);
    assertEquals(decider.decisions, 1);
    assertEquals((await drain(t.source)).data, [...amounts.filter((n) => n > 0), 100]);
  });
}

Deno.test("a key settles an unconfirmed command, and is not for other streams", async () => {
  await using t = await setup();
  await using proxy = await startProxy(t);
  const store = eventStore(t.connect({ max: 1 }, proxy));
  const decider = wallet();
  const run = (streams: string) =>
    runCommand(store, decider, [[streams, 1]], { streams, idempotencyKey: "k" });
  void proxy.dropReply();
  const { writes } = unwrapErr(await run("a"), "CommitIndeterminate");
  // Only the key can settle it, so an append of its writes must not look as if it had.
  unwrapErr(await store.append(writes), "Configuration");
  assertEquals(unwrap(await run("a")).versions, { a: 1 });
  unwrapErr(await run("b"), "IdempotencyKeyReused");
  assertEquals([decider.decisions, (await drain(t.source)).data], [1, [1]]);
});

Deno.test("a faulty decider gives an error, and leaves its key free", async () => {
  await using t = await setup();
  const options = { streams: "a", idempotencyKey: "k" };
  const run = (decide: unknown) =>
    runCommand(t.store, { ...wallet(), decide } as never, [] as never, options);
  unwrapErr(await run(() => JSON.parse("")), "DeciderFailed");
  unwrapErr(await run(() => Promise.resolve(ok([]))), "Configuration");
  unwrapErr(await run(() => Promise.reject(new Error("late"))), "Configuration");
  unwrapErr(await run(() => err(new Error("not JSON"))), "Configuration");
  unwrapErr(await run(undefined), "Configuration");
  const late = { ...wallet(), initial: () => Promise.resolve(0) };
  unwrapErr(await runCommand(t.store, late, [["a", -1]], options), "Configuration");
  unwrapErr(await run(() => ok([{ type: "t", data: NaN }])), "InvalidEvent");
  assertEquals(unwrap(await runCommand(t.store, wallet(), [["a", 1]], options)).position, 1);
});

Deno.test("a command refuses metadata that merging would change", async () => {
  await using t = await setup();
  const run = (own: unknown, metadata: unknown) => {
    const decide = () => ok([{ type: "t", data: 1, metadata: own }]);
    return runCommand(t.store, { ...wallet(), decide }, [], { streams: "a", metadata });
  };
  unwrapErr(await run(undefined, new Map([["user", "ada"]])), "Configuration");
  unwrapErr(await run(new Map([["user", "ada"]]), {}), "InvalidEvent");
});

Deno.test("a decider that throws on streams read at different moments decides again", async () => {
  await using t = await setup();
  let moved: Promise<unknown> | undefined;
  const store = {
    ...t.store,
    async readStream(stream: string) {
      if (stream === "a") {
        const read = await t.store.readStream("a");
        moved ??= t.store.append([write("a", 0, -1), write("b", 0, 1)]);
        return read;
      }
      await until(() => moved);
      return await t.store.readStream(stream);
    },
  };
  const decide = (_: unknown, sum: number) => (assertEquals(sum, 0), ok([]));
  const result = await runCommand(store, { ...wallet(), decide }, [], { streams: ["a", "b"] });
  assertEquals(unwrap(result).versions, { a: 1, b: 1 });
});

Deno.test("a role with the documented privileges can append and run commands", async () => {
  await using t = await setup();
  // A built-in role with no rights over tables, so that the test leaves no role behind.
  const role = "pg_signal_backend";
  await t.sql.unsafe(`grant usage on schema tidemark to ${role};
    grant select on all tables in schema tidemark to ${role};
    grant insert on tidemark.events to ${role};
    grant insert, update on tidemark.stream_heads, tidemark.commands to ${role};
    grant usage on sequence tidemark.positions to ${role}`);
  const store = eventStore(t.connect({ connection: { role } }));
  unwrap(await store.migrate());
  unwrap(await store.append(write("a", 0, 1)));
  unwrap(await runCommand(store, wallet(), [["a", 2]], { streams: "a", idempotencyKey: "k" }));
  assertEquals((await drain(t.source)).data, [1, 2]);
});

Deno.test("a key is for one command, however its fields are ordered", async () => {
  await using t = await setup();
  const decider = {
    initial: () => 0,
    evolve: () => 0,
    decide: () => ok([{ type: "paid", data: 1 }]),
  };
  const send = (command) =>
    runCommand(t.store, decider, command, { streams: "a", idempotencyKey: "k" });
  const first = unwrap(await send({ cents: 5n, to: "b" }));
  assertEquals(unwrap(await send({ to: "b", cents: 5n })), first);
  unwrapErr(await send({ cents: 6n, to: "b" }), "IdempotencyKeyReused");
  const misspelt = { streams: "a", idempotencykey: "k" };
  unwrapErr(await runCommand(t.store, decider, {}, misspelt), "Configuration");
  assertEquals(unwrap(await t.store.readStream("a")).version, 1);
});

Deno.test("a command that appends nothing gives the position of what it read", async () => {
  await using t = await setup();
  const { position } = unwrap(await t.store.append([write("a", 0, 5), write("b", 0, 5)]));
  for (const streams of [["b"], ["a", "b", "c"]]) {
    assertEquals(unwrap(await runCommand(t.store, wallet(), [], { streams })).position, position);
  }
});
