import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { err } from "neverthrow";
import * as v from "valibot";
import { replayProjection, runProjection, statement, statementProjector } from "@tidemark/postgres";
import { unwrap, unwrapErr } from "../support/mod.ts";
import { events, quick, range, record, recorder, setup } from "./setup.ts";

const failAt = (n, fail) => async (event, context) => {
  await record(context.tx, event);
  if (event.data.n === n) return await fail(event, context);
};
const boom = () => Promise.reject(new Error("boom"));

Deno.test("a throw, a rejection and an Err are Fatal by default, and earlier events stay", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  for (const fail of [boom, () => err("no"), () => JSON.parse("{secret")]) {
    const result = await runProjection(recorder({ apply: failAt(2, fail) }), t.run);
    const error = unwrapErr(result, "Application");
    assertEquals(error.event.version, 2);
    assert(!error.message.includes("secret"));
    assertEquals([await t.effects(), await t.position()], [[1], 1]);
  }
});

Deno.test("a retry starts from a clean payload and without the failed write", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  const asked = [];
  const apply = failAt(2, (event) => {
    event.data.n = 99;
    if (asked.length < 2) return boom();
  });
  const onError = ({ error, event, attempt }) => {
    asked.push([error.message, event.data.n, attempt]);
    return "Retry";
  };
  const outcome = await runProjection(recorder({ apply, onError }), { ...t.run, retry: quick });
  assertEquals(unwrap(outcome), { kind: "CaughtUp", position: 3, processed: 3, skipped: 0 });
  assertEquals(asked, [["boom", 2, 1], ["boom", 2, 2]]);
  assertEquals(await t.effects(), [1, 2, 3]);
});

Deno.test("retries end in RetryExhausted", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  const failing = recorder({ apply: failAt(2, boom), onError: () => "Retry" });
  const result = await runProjection(failing, { ...t.run, retry: { ...quick, maxAttempts: 3 } });
  assertEquals(unwrapErr(result, "RetryExhausted").attempts, 3);
  assertEquals(await t.effects(), [1]);
});

Deno.test("Skip passes the event without its write, and keeps a dead letter", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  const apply = failAt(2, (event) => (event.data.n = 99, boom()));
  const outcome = await runProjection(recorder({ apply, onError: () => "Skip" }), t.run);
  assertEquals(unwrap(outcome), { kind: "CaughtUp", position: 3, processed: 2, skipped: 1 });
  assertEquals(await t.effects(), [1, 3]);
  const letters = await t.sql`select position, data from tidemark.dead_letters`.values();
  assertEquals([...letters], [["2", '{"n":2}']]);
});

Deno.test("Stop ends cleanly before the event, once the earlier ones are committed", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  const stopping = recorder({ apply: failAt(3, boom), onError: () => "Stop" });
  const { kind, position, stoppedAt } = unwrap(await runProjection(stopping, t.run));
  assertEquals([kind, position, stoppedAt.event.position], ["Stopped", 2, 3]);
  assertEquals(await t.effects(), [1, 2]);
});

Deno.test("Decode is terminal, unheard by onError, and rests just before its event", async () => {
  await using t = await setup();
  await t.add([1, 2, "secret", 4]);
  let asked = 0;
  const result = await runProjection(recorder({ onError: () => (asked++, "Skip") }), t.run);
  const { message } = unwrapErr(result, "Decode");
  assertStringIncludes(message, "data.n");
  assert(!message.includes("secret"));
  assertEquals([asked, await t.effects(), await t.position()], [0, [1, 2], 2]);
});

Deno.test("an upcast, or decode, gives apply the current shape", async () => {
  await using t = await setup();
  await t.add(["1", 2]);
  const upcast = ({ data }) => ({ n: Number(data.n) });
  unwrap(
    await runProjection(recorder({ events: { added: { schema: events.added, upcast } } }), t.run),
  );
  const decode = (envelope) => ({ ...envelope, data: { n: envelope.version * 10 } });
  const routed = recorder({ name: "routed", events: { added: v.never() }, decode });
  unwrap(await runProjection(routed, t.run));
  assertEquals(await t.effects(), [1, 2, 10, 20]);
});

Deno.test("a failure at commit is traced to its event", async () => {
  await using t = await setup();
  await t.sql`alter table effects add unique (n) deferrable initially deferred`;
  await t.add([...range(1, 20), 7, ...range(21, 30)]);
  const skipped = [];
  const onError = ({ event }) => (skipped.push(event.version), "Skip");
  unwrap(await runProjection(recorder({ onError }), t.run));
  assertEquals([skipped, await t.effects()], [[21], range(1, 30)]);
});

Deno.test("a failing statement is traced to its event, without its value in the message", async () => {
  await using t = await setup();
  await t.add(range(1, 600));
  const failed = [];
  const define = (onError) =>
    statementProjector({
      name: "statements",
      selection: { id: "all" },
      events,
      onError,
      statements: ({ data: { n } }) =>
        n % 2 === 1 ? [] : [
          statement`insert into effects (n) values (${n})`,
          statement`select ${n % 100 === 0 ? "secret" : "1"}::text::int`,
        ],
    });
  const error = unwrapErr(await runProjection(define(undefined), t.run), "Application");
  assertEquals(error.event.version, 100);
  assert(!error.message.includes("secret"));
  unwrap(await runProjection(define(({ event }) => (failed.push(event.data.n), "Skip")), t.run));
  assertEquals(failed, [100, 200, 300, 400, 500, 600]);
  assertEquals(await t.effects(), range(1, 600).filter((n) => n % 2 === 0 && n % 100 !== 0));
});

Deno.test("work stays linear when one event in three fails", async () => {
  await using t = await setup();
  await t.add(range(1, 300));
  let calls = 0;
  const apply = (event, { tx }) => (calls++, event.data.n % 3 === 0 ? boom() : record(tx, event));
  unwrap(await runProjection(recorder({ apply, onError: () => "Skip" }), t.run));
  assertEquals((await t.effects()).length, 200);
  assert(calls <= 600, `${calls} calls`);
});

for (const code of ["40P01", "40001", "53100", "25006"]) {
  Deno.test(`trouble ${code} never reaches onError, even when apply hides it`, async () => {
    await using t = await setup();
    await t.add([1, 2, 3]);
    let failures = 4;
    const apply = failAt(2, (_, { tx }) => {
      if (failures-- <= 0) return;
      const raise = tx.unsafe(`do $$ begin raise 'trouble' using errcode = '${code}'; end $$`);
      return raise.catch(() => failures % 2 ? err("dressed up") : undefined);
    });
    const troubled = recorder({ apply, onError: () => "Skip" });
    const run = { ...t.run, retry: { ...quick, maxAttempts: 2 } };
    assertEquals(unwrapErr(await runProjection(troubled, run), "Database").code, code);
    assertEquals(unwrap(await runProjection(troubled, { ...t.run, retry: quick })).skipped, 0);
    assertEquals(await t.effects(), [1, 2, 3]);
  });
}

Deno.test("a connection error of apply's own is the event's failure", async () => {
  await using t = await setup();
  await t.add([1]);
  const reset = () => Promise.reject(Object.assign(new Error("reset"), { code: "ECONNRESET" }));
  unwrapErr(await runProjection(recorder({ apply: reset }), t.run), "Application");
});

Deno.test("after-commit actions run in order, after the commit, and never for a rollback", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  const fired = [];
  const apply = async (event, { tx, afterCommit }) => {
    await record(tx, event);
    afterCommit(async () => fired.push([event.data.n, (await t.effects()).includes(event.data.n)]));
    if (event.data.n === 2) await boom();
  };
  unwrap(await runProjection(recorder({ apply, onError: () => "Skip" }), t.run));
  assertEquals(fired, [[1, true], [3, true]]);
});

Deno.test("a failed after-commit action lets the rest run, and gives the position", async () => {
  await using t = await setup();
  await t.add([1, 2, 3]);
  const fired = [];
  const apply = ({ data: { n } }, { afterCommit }) =>
    afterCommit(() => n === 1 ? boom() : fired.push(n));
  const slowly = { ...t.run, maxEventsPerTransaction: 2 };
  const error = unwrapErr(await runProjection(recorder({ apply }), slowly), "AfterCommitFailed");
  assertEquals([error.position, await t.position()], [fired.at(-1) ?? 1, error.position]);
  unwrap(await runProjection(recorder({ apply }), slowly));
  assertEquals(fired, [2, 3]);
});

Deno.test("what decode leaves out comes from the envelope, and an async one is refused", async () => {
  await using t = await setup();
  await t.add([1]);
  const partial = recorder({ decode: ({ type }) => ({ type, data: { n: 5 } }) });
  unwrap(await runProjection(partial, t.run));
  unwrap(await replayProjection(partial, t.run));
  assertEquals(await t.effects(), [5]);
  unwrapErr(await replayProjection(recorder({ decode: boom }), t.run), "Decode");
});
