// A shell for the core's `step` in which everything that can go wrong does, on a seed.
import { assert, assertEquals } from "@std/assert";
import * as v from "valibot";
import { cursorAfter } from "../../src/core/batch.ts";
import { laneOfKey } from "../../src/core/lanes.ts";
import { identityOf } from "../../src/core/progress.ts";
import { projector } from "../../src/core/projector.ts";
import { planRun, startRun } from "../../src/core/run.ts";
import { START } from "../../src/core/source.ts";
import { step } from "../../src/core/step.ts";
import { memoryLog } from "../../src/testing/memory_log.ts";
import { unwrap } from "../support/unwrap.ts";

// A scenario's event is { stream, type, broken, fails, owned, decision }. It fails until onError
// has heard of it `fails` times, so its fate does not depend on how transactions fall.

const STREAMS = { all: undefined, prefix: { prefix: "a" }, pattern: { pattern: "[!a]-[0-2]" } };
const TAKES = { all: /^/, prefix: /^a/, pattern: /^[^a]-[0-2]$/ };
const TROUBLE = { kind: "Database", message: "deadlock", code: "40P01", transient: true };

/** What one lane must come to, taking one event at a time with nothing else going wrong. */
export function model(scenario, log, lane) {
  const [applied, skipped] = [[], []];
  for (const { position, stream, type, data } of log) {
    if (type === "other" || !TAKES[scenario.streams].test(stream)) continue;
    const { broken, fails, decision } = JSON.parse(data);
    if (broken) return { applied, skipped, end: "Decode", at: position };
    if (laneOfKey(stream, scenario.lanes) !== lane) continue;
    if (fails === 0 || decision === "Retry" && fails < scenario.maxAttempts) applied.push(position);
    else if (decision === "Skip") skipped.push(position);
    else {
      const end = { Retry: "RetryExhausted", Stop: "Stopped", Fatal: "Application" }[decision];
      return { applied, skipped, end, at: position };
    }
  }
  return { applied, skipped, end: "CaughtUp" };
}

/** Appends a scenario's events while one lane runs, restarting it until it comes to its end. */
export async function simulate(scenario, lane) {
  const random = generator(scenario.seed + lane);
  const mishap = (weight = 1) => random() < scenario.chaos * weight;
  const log = memoryLog();
  const writer = writerOf(log, scenario, random, mishap);
  const source = log.source("primary");
  const destination = { cursor: START, applied: [], skipped: [] };
  const work = { applies: 0, decodes: 0, steps: 0 };
  const heard = new Map();
  let attempts, counted, now = 0;

  const definition = projector({
    name: "simulated",
    selection: { id: "selection", streams: STREAMS[scenario.streams] },
    events: {
      taken: v.pipe(
        v.looseObject({ broken: v.literal(false) }),
        v.transform((data) => (work.decodes++, data)),
      ),
    },
    lanes: { count: scenario.lanes },
    apply() {},
    onError({ error, event, attempt }) {
      heard.set(event.position, (heard.get(event.position) ?? 0) + 1);
      questions.push({ error, event, attempt, done: destination.applied.length });
      return event.data.decision;
    },
  });
  // The core shields itself from what onError throws, so these are checked outside it.
  const questions = [];
  function checkQuestions() {
    for (const { error, event, attempt, done } of questions.splice(0)) {
      assertEquals(error, `failure of ${event.position}`, "onError hears only an event's failure");
      assertEquals(event.data.spoilt, undefined, "onError gets a clean payload");
      assertEquals(attempt, (attempts.get(event.position) ?? 0) + 1);
      attempts.set(event.position, attempt);
      if (scenario.large) continue;
      const earlier = log.events().filter(({ position }) => position < event.position);
      const { applied } = model(scenario, earlier, lane);
      assertEquals(done, applied.length, "onError is asked once the earlier events are committed");
    }
  }

  function commit(cursor, applied, skipped) {
    const indeterminate = mishap(0.3);
    if (!indeterminate || random() < 0.5) {
      assert(cursor.position >= destination.cursor.position);
      destination.cursor = cursor;
      destination.applied.push(...applied);
      destination.skipped.push(...skipped);
    }
    if (indeterminate) return { kind: "Trouble", error: { kind: "CommitIndeterminate" } };
    counted.processed += applied.length;
    counted.skipped += skipped.length;
    const afterCommit = mishap(0.2) ? { kind: "AfterCommitFailed" } : undefined;
    const [processed, passed] = [applied.length, skipped.length];
    return { kind: "Committed", cursor, processed, skipped: passed, afterCommit };
  }

  function apply(batch) {
    assert(batch.deliveries.length <= scenario.perTransaction);
    const applied = [];
    let unowned;
    for (const [index, { event: { position, data } }] of batch.deliveries.entries()) {
      work.applies++;
      assertEquals(data.spoilt, undefined, "apply gets a clean payload");
      data.spoilt = true;
      const fails = data.fails > (data.decision === "Retry" ? heard.get(position) ?? 0 : 0);
      const cause = `failure of ${position}`;
      if (fails && data.owned) return { kind: "Failed", batch, index, cause };
      if (fails) unowned ??= cause;
      applied.push(position);
      if (mishap(0.5)) break; // Its time is up.
    }
    if (unowned) return { kind: "Failed", batch, index: undefined, cause: unowned };
    return commit(cursorAfter(batch, applied.length), applied, []);
  }

  async function perform(action) {
    if (action.kind === "Idle" || action.kind === "BackOff") {
      now += action.ms;
      return { kind: "Ready" };
    }
    if (mishap()) return { kind: "Trouble", error: { ...TROUBLE, transient: random() < 0.9 } };
    switch (action.kind) {
      case "Look":
        return { kind: "Looked", horizon: unwrap(await source.horizon()) };
      case "Read": {
        const maxEvents = Math.min(action.request.maxEvents, scenario.pageSize);
        return { kind: "Read", page: unwrap(await source.read({ ...action.request, maxEvents })) };
      }
      case "Apply":
        return apply(action.batch);
      case "Skip":
        return commit(action.end, [], [action.stored.position]);
      case "FindBlocker":
        return { kind: "FoundBlocker", blocker: unwrap(await source.blocker()) };
    }
  }

  /** One term, from the stored progress. Gives its end, or nothing if the process was killed. */
  async function run(mode) {
    const plan = unwrap(planRun(definition, {
      mode,
      maxEventsPerTransaction: scenario.perTransaction,
      retry: { maxAttempts: scenario.maxAttempts },
      blockedTimeoutMs: 20,
    }));
    const identity = identityOf(definition, "primary", "memory");
    const progress = { lane, identity, cursor: destination.cursor, replays: [] };
    const acknowledged = log.events().at(-1)?.position ?? 0;
    let [state, happened, aborted] = [startRun(definition, plan, progress), { kind: "Ready" }];
    [attempts, counted] = [new Map(), { processed: 0, skipped: 0 }];
    heard.clear();
    while (!mishap(0.1)) {
      assert(++work.steps < 200_000, "The run makes no headway");
      writer.advance();
      aborted ||= mishap(0.1) || mode === "continuous" && writer.done() && random() < 0.05;
      const next = step(state, happened, { now, random: random(), aborted });
      checkQuestions();
      state = next.state;
      if (next.action.kind !== "Finish") {
        assert(!aborted, "A cancelled run starts nothing more");
        happened = await perform(next.action);
        continue;
      }
      const { result } = next.action;
      if (result.isErr()) return { end: result.error.kind, at: result.error.event?.position };
      const { kind, position, processed, skipped, stoppedAt } = result.value;
      assertEquals({ processed, skipped }, counted);
      assertEquals(position, destination.cursor.position);
      if (kind === "CaughtUp") assert(mode === "batch" && position >= acknowledged);
      return { end: kind, at: stoppedAt?.event.position };
    }
  }

  for (;;) {
    const settled = writer.done();
    const { end, at } = await run(settled || random() < 0.5 ? "batch" : "continuous") ?? {};
    if (!settled || at === undefined && end !== "CaughtUp") continue;
    const { applied, skipped, cursor } = destination;
    const outcome = { applied, skipped, end, ...at && { at } };
    return { outcome, cursor, work, log: log.events() };
  }
}

/** Appends a few events at a time. Appends stay open, overtake each other and roll back. */
function writerOf(log, scenario, random, mishap) {
  const waiting = scenario.events.map(({ stream, type, ...data }) => ({ stream, type, data }));
  if (scenario.chaos === 0) log.append(...waiting.splice(0));
  let open = [];
  function advance() {
    if (open.length > 0 && random() < 0.4) {
      const [{ append }] = open.splice(Math.floor(random() * open.length), 1);
      random() < 0.15 ? append.rollback() : append.commit();
    }
    if (mishap(0.2)) open = (log.restart(), []);
    if (mishap()) log.gap(1000);
    const events = waiting.slice(0, Math.floor(random() * 8));
    const held = open.flatMap(({ events }) => events.map(({ stream }) => stream));
    if (events.length === 0 || events.some(({ stream }) => held.includes(stream))) return;
    open.push({ events, append: log.begin(...waiting.splice(0, events.length)) });
  }
  return { advance, done: () => waiting.length === 0 && open.length === 0 };
}

function generator(seed) {
  return () => {
    seed = seed + 0x9e3779b9 | 0;
    const mixed = Math.imul(seed ^ seed >>> 16, 0x21f0aaad);
    return (Math.imul(mixed ^ mixed >>> 15, 0x735a2d97) >>> 0) / 2 ** 32;
  };
}
