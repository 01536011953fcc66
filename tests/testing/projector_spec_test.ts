import { assert, assertEquals, assertMatch, assertRejects, assertThrows } from "@std/assert";
import { AssertionError } from "node:assert";
import * as v from "valibot";
import { foldProjector, projector, statementProjector } from "../../src/core/projector.ts";
import { statement } from "../../src/core/statement.ts";
import { eventBuilder, projectorSpec } from "../../src/testing/mod.ts";
import { unwrap } from "../support/unwrap.ts";

const events = { added: v.object({ n: v.number() }) };
const event = eventBuilder(events);
const added = (...numbers) => numbers.map((n) => event("added", { n }));
const base = { name: "p", selection: { id: "s", streams: { prefix: "sku-" } }, events };
const insert = (n) => statement`insert into t values (${n})`;
const write = ({ data }, { tx }) => tx`insert into t values (${data.n})`;
const applying = (apply, more, options) =>
  projectorSpec(projector({ ...base, apply, ...more }), options);
const totals = (more) =>
  projectorSpec(foldProjector({
    ...base,
    table: "t",
    keyColumn: "k",
    state: v.object({ total: v.pipe(v.number(), v.maxValue(99)) }),
    key: ({ stream }) => stream,
    evolve: (state, { data }) => data.n === 0 ? null : { total: (state?.total ?? 0) + data.n },
    ...more,
  }));
const failure = async (pending) => (await assertRejects(() => pending, AssertionError)).message;

Deno.test("only the selected when events' statements are shown", () =>
  applying(write).given(...added(1))
    .when(...added(2), event("added", { n: 3 }, { stream: "other" }), { type: "x", data: 4 })
    .thenStatements(insert(2)));

Deno.test("white space is compared only inside quotes", async () => {
  const spec = applying((_, { tx }) => tx` update t\n set a=f( 'x  y',b )::int `).when(...added(1));
  await spec.thenStatements(statement`update t set a = f('x  y', b) :: int`);
  await failure(spec.thenStatements(statement`update t set a = f('x y', b)::int`));
  await failure(spec.thenStatements(statement`update tset a = f('x  y', b)::int`));
});

Deno.test("a difference is shown line by line, with the skips that explain it", async () => {
  const spec = applying((e, c) => e.data.n === 2 ? null.a : write(e, c), { onError: () => "Skip" });
  const message = await failure(spec.when(...added(1, 2)).thenStatements(insert(7)));
  assertMatch(message, /^The statements are not as expected[^]*\+.* 1\n[^]*-.* 7\n/);
  assertMatch(message, /Skipped: .* at position 2/);
});

Deno.test("fragments, names and helpers are written into the statement", () => {
  const row = { a: 1, b: 2, c: 3 };
  return applying(async (_, { tx }) => {
    const where = tx` and `.join([tx`a = ${1}`, false, tx`b = ${tx.json([2])}`]);
    await tx`delete from ${tx("s.t")} where ${where} or c in ${tx([3, 4])}`;
    await tx.batch([tx`insert into ${tx.identifier("a.b")} ${tx(row, "a", "b")}`]);
    await tx.unsafe("call f($1)", [5]);
    await tx.notify("c", "p");
    row.a = 9;
  }).when(...added(1)).thenStatements(
    statement`delete from "s"."t" where a = ${1} and b = ${[2]} or c in ${[3, 4]}`,
    statement`insert into "a.b" ${{ a: 1, b: 2 }}`,
    statement`call f(${5})`,
    statement`select pg_notify(${"c"}, ${"p"})`,
  );
});

Deno.test("a query gets its scripted reply, and no rows without one", async () => {
  const apply = async (_, { tx }) => {
    const rows = await tx`select n from t`;
    await tx`insert into t values (${rows.count === 0 ? 0 : rows[0].n})`;
  };
  const reply = ({ text }, { event }) => text.startsWith("select") ? [{ n: event.data.n * 2 }] : [];
  const select = statement`select n from t`;
  await applying(apply, {}, { reply }).when(...added(4)).thenStatements(select, insert(8));
  await applying(apply).when(...added(4)).thenStatements(select, insert(0));
});

Deno.test("a retry waits on a virtual clock, and only what committed is shown or run", async () => {
  const ran = [];
  const reply = (_, { event, attempt }) => {
    if (event.data.n === 2 && attempt < 3) throw new Error("busy");
  };
  const apply = (event, context) => {
    context.afterCommit(() => (ran.push(event.data.n), event.data.n));
    return write(event, context);
  };
  const retry = { initialDelayMs: 3_600_000, maxDelayMs: 86_400_000 };
  const report = await applying(apply, { onError: () => "Retry" }, { reply, retry })
    .when(...added(1, 2, 3)).thenStatements(insert(1), insert(2), insert(3));
  assertEquals([report.waits, report.afterCommit, ran], [[3.6e6, 7.2e6], [1, 2, 3], [1, 2, 3]]);
});

Deno.test("each decision ends the run as the real one would", async () => {
  const apply = async (event, context) => {
    await write(event, context);
    if (event.data.n === 2) throw new Error("no");
  };
  const deciding = (decision) =>
    applying(apply, { onError: () => decision }).when(...added(1, 2, 3));
  assertEquals((await deciding("Skip").thenStatements(insert(1), insert(3))).skipped.length, 1);
  assertEquals(unwrap((await deciding("Stop").thenStatements(insert(1))).result).kind, "Stopped");
  assertEquals((await deciding("Fatal").thenFails("Application", /no/)).statements, [insert(1)]);
  assertEquals((await deciding("Retry").thenFails("RetryExhausted")).waits, [100, 200, 400, 800]);
  assertMatch(await failure(deciding("Fatal").thenStatements(insert(1))), /^Application: .*no\./);
  assertMatch(await failure(deciding("Skip").thenFails("Application")), /ended CaughtUp/);
  assertMatch(await failure(deciding("Fatal").thenFails("Decode")), /but got Application/);
  assertMatch(await failure(deciding("Fatal").thenFails("Application", /yes/)), /matching/);
});

Deno.test("an event is stored as JSON, then upcast and decoded", async () => {
  const upcast = ({ data }) => ({ n: data.n ?? data.old });
  await applying(write, { events: { added: { schema: events.added, upcast } } })
    .when({ type: "added", data: { old: 5 } }).thenStatements(insert(5));
  await applying(write).when({ type: "added", data: { old: 5 } }).thenFails("Decode");
  assertMatch(await failure(applying(write).when(...added(NaN)).run()), /InvalidEvent.*data\.n/);
});

Deno.test("a failing after-commit action halts the run once the rest have run", async () => {
  const report = await applying(({ data }, { afterCommit }) =>
    afterCommit(() => 1n / BigInt(data.n))
  )
    .when(...added(0, 1)).thenFails("AfterCommitFailed");
  assertEquals(report.afterCommit, [1n]);
});

Deno.test("a statement projector is told of a replay, and its SQL errors are its events'", async () => {
  const ledger = statementProjector({
    ...base,
    statements: ({ data }, { replaying }) => replaying ? [] : [insert(data.n)],
    onError: () => "Skip",
  });
  await projectorSpec(ledger, { replaying: true }).when(...added(1)).thenStatements();
  const reply = ({ values }) => values[0] === 1 ? Promise.reject(new Error("taken")) : undefined;
  await projectorSpec(ledger, { reply }).when(...added(1, 2)).thenStatements(insert(2));
});

Deno.test("a fold shows its whole table, less deleted rows and failed events", async () => {
  const spec = totals({ onError: () => "Skip" })
    .given(...added(1), event("added", { n: 7 }, { stream: "sku-2" }));
  await spec.when(...added(2, 100, 3)).thenRows({ "sku-1": { total: 6 }, "sku-2": { total: 7 } });
  await spec.when(...added(0)).thenRows({ "sku-2": { total: 7 } });
  assertMatch(await failure(spec.when().thenRows({})), /^The rows[^]*sku-2/);
});

Deno.test("lanes keep the order of the events, and a fold may not straddle them", async () => {
  const numbers = [1, 2, 3, 4, 5, 6, 7, 8];
  const lanes = { count: 3, id: "n", key: ({ data }) => `${data.n}` };
  const { result } = await applying(write, { lanes }).when(...added(...numbers))
    .thenStatements(...numbers.map(insert));
  assertEquals(unwrap(result).processed, 8);
  await totals({ lanes: { count: 3 }, key: () => numbers }).when(...added(1))
    .thenFails("Configuration", /different lanes/);
});

Deno.test("a test that could pass without testing anything fails", async () => {
  const patterned = applying(write, { selection: { id: "s", streams: { pattern: "a?" } } });
  const stopping = applying(() => null.a, { onError: () => "Stop" });
  const cases = [
    [() => patterned.when(...added(1)).thenStatements(), "give each event a stream"],
    [() => totals().when(...added(1)).thenStatements(), "Use thenRows"],
    [() => applying(write).when(...added(1)).thenRows({}), "Use thenStatements"],
    [() => totals().given(...added(100)).when().thenFails("Application"), "The given events"],
    [() => stopping.given(...added(1)).when().thenStatements(), "The given events"],
    [() => applying(write, { name: "" }).when().thenStatements(), "Configuration"],
  ];
  for (const [run, reason] of cases) assert((await failure(run())).includes(reason), reason);
  assertThrows(() => event("adedd", { n: 1 }), TypeError);
});
