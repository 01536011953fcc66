import { assert, assertEquals, assertObjectMatch } from "@std/assert";
import * as v from "valibot";
import { identityOf } from "../../src/core/progress.ts";
import { projector } from "../../src/core/projector.ts";
import { planRun, startRun } from "../../src/core/run.ts";
import { START } from "../../src/core/source.ts";
import { step } from "../../src/core/step.ts";
import { memoryLog } from "../../src/testing/memory_log.ts";
import { unwrap, unwrapErr } from "../support/unwrap.ts";

const tick = { type: "tick", data: 1 };
const deadlock = { kind: "Database", message: "deadlock", code: "40P01", transient: true };
const failed = ({ batch }, index = 0) => ({ kind: "Failed", batch, index, cause: "no" });

/** Runs to the end. `intercept` may answer an action; the rest go well. */
async function drive(log, { intercept, settings = {}, progress, ...definition } = {}) {
  const ticks = projector({
    name: "ticks",
    selection: { id: "all" },
    events: { tick: v.number() },
    apply() {},
    ...definition,
  });
  const source = log.source("primary");
  const identity = identityOf(ticks, "primary", "memory");
  const start = { lane: 0, identity, cursor: START, replays: [], ...progress };
  let state = startRun(ticks, unwrap(planRun(ticks, settings)), start);
  let [happened, now] = [{ kind: "Ready" }, 0];
  const actions = [];
  const perform = {
    Look: async () => ({ kind: "Looked", horizon: unwrap(await source.horizon()) }),
    Read: async ({ request }) =>
      (await source.read(request))
        .match((page) => ({ kind: "Read", page }), (error) => ({ kind: "Trouble", error })),
    Apply: ({ batch: { end, deliveries } }) => (
      { kind: "Committed", cursor: end, processed: deliveries.length, skipped: 0 }
    ),
    Skip: ({ end }) => ({ kind: "Committed", cursor: end, processed: 0, skipped: 1 }),
    Idle: ({ ms }) => (now += ms, { kind: "Ready" }),
    BackOff: ({ ms }) => (now += ms, { kind: "Ready" }),
    FindBlocker: async () => ({ kind: "FoundBlocker", blocker: unwrap(await source.blocker()) }),
  };
  while (actions.length < 5000) {
    const next = step(state, happened, { now, random: 0, aborted: false });
    const { action } = next;
    state = next.state;
    const of = (kind) => actions.filter((action) => action.kind === kind);
    if (action.kind === "Finish") return { result: action.result, of, now, state };
    actions.push(action);
    happened = intercept?.(action) ?? await perform[action.kind](action);
  }
  throw new Error("The run never ended");
}

function logOf(count) {
  const log = memoryLog();
  log.append(...Array(count).fill(tick));
  return log;
}

Deno.test("events share one transaction while nothing fails", async () => {
  const { of } = await drive(logOf(2500));
  assertEquals(of("Apply").map(({ batch }) => batch.deliveries.length), [1000, 1000, 500]);
});

Deno.test("transactions grow back to full size after a failure", async () => {
  let first = true;
  const { of } = await drive(logOf(3000), {
    onError: () => "Skip",
    intercept: (action) =>
      action.kind === "Apply" && first ? (first = false, failed(action)) : null,
  });
  assertEquals(of("Apply").at(-1).batch.deliveries.length, 1000);
});

Deno.test("a commit does not walk the rest of its page", async () => {
  const log = logOf(1000);
  let touched = 0;
  const page = unwrap(
    await log.source("x").read({
      after: START,
      horizon: unwrap(await log.source("x").horizon()),
      filter: {},
      maxEvents: 1000,
      maxBytes: Infinity,
    }),
  );
  const events = page.events.map((event) =>
    new Proxy(event, { get: (event, key) => (key === "position" && touched++, event[key]) })
  );
  await drive(log, {
    settings: { maxEventsPerTransaction: 1 },
    intercept: ({ kind }) => kind === "Read" ? { kind, page: { ...page, events } } : null,
  });
  assert(touched < 30 * 1000, `${touched} looks at 1,000 events`);
});

Deno.test("a batch run ends at its high-water mark under constant writes", async () => {
  const log = logOf(3);
  const intercept = ({ kind }) => void (kind !== "Look" && log.append(tick));
  const { result } = await drive(log, { intercept });
  assertEquals(unwrap(result), { kind: "CaughtUp", position: 3, processed: 3, skipped: 0 });
});

Deno.test("a batch run waits for an open append, then names it", async () => {
  const log = logOf(1);
  log.begin({ ...tick, stream: "held" });
  log.append(tick);
  const { result, now, state } = await drive(log);
  assertEquals(unwrapErr(result, "SourceBlocked").blocker.pid, 0);
  assertEquals(state.progress.cursor.position, 1);
  assert(now >= 30_000 && now < 31_000);
});

Deno.test("a batch run ends although a crash took its high-water mark", async () => {
  const log = logOf(5);
  let crashed = false;
  const intercept = ({ kind }) => void (kind === "Read" && (crashed ||= !log.rewind(2)));
  assertObjectMatch(unwrap((await drive(log, { intercept })).result), { position: 2 });
});

Deno.test("a rewound source is noticed, whether it is shorter, regrown or has a hole", async () => {
  for (const [keep, regrow] of [[2, 0], [2, 3], [2, 9], [({ position }) => position !== 2, 0]]) {
    const log = logOf(5);
    const { state: { progress } } = await drive(log);
    log.rewind(keep);
    log.append(...Array(regrow).fill(tick));
    const { result, of } = await drive(log, { progress });
    assertEquals(unwrapErr(result, "SourceRewound").position, 5);
    assertEquals(of("Apply"), []);
  }
});

Deno.test("an idle continuous run neither reads nor writes", async () => {
  let idles = 0;
  const { of } = await drive(logOf(2), {
    settings: { mode: "continuous" },
    intercept: ({ kind }) =>
      kind === "Idle" && ++idles === 100 ? { kind: "Trouble", error: { kind: "Stop" } } : null,
  });
  assertEquals([of("Read").length, of("Apply").length, of("Idle")[50].ms], [1, 1, 1000]);
});

for (const troubled of ["Look", "Read", "Apply", "Skip"]) {
  Deno.test(`lasting trouble at ${troubled} halts the run after the policy's attempts`, async () => {
    const { result, of } = await drive(logOf(3), {
      onError: () => "Skip",
      intercept: (action) =>
        action.kind === troubled
          ? { kind: "Trouble", error: deadlock }
          : action.kind === "Apply"
          ? failed(action)
          : null,
    });
    assertEquals(unwrapErr(result), deadlock);
    assertEquals(of("BackOff").map(({ ms }) => ms), [100, 200, 400, 800]);
  });
}

Deno.test("a failed transaction that held no event halts the run with its cause", async () => {
  const log = memoryLog();
  log.append({ type: "other", data: 1 });
  const { result } = await drive(log, {
    intercept: ({ kind, batch }) =>
      kind === "Apply" ? { kind: "Failed", batch, index: undefined, cause: "refused" } : null,
  });
  assertObjectMatch(unwrapErr(result), { kind: "Configuration", cause: "refused" });
});

Deno.test("only a replay of this store marks events as replaying", async () => {
  const replay = (storeId, position) => ({ storeId, laneKey: "stream", positions: [position] });
  const replays = [replay("another", 9), replay("memory", 2)];
  const { of } = await drive(logOf(3), { progress: { replays } });
  const { deliveries } = of("Apply")[0].batch;
  assertEquals(deliveries.map(({ replaying }) => replaying), [true, true, false]);
});
