import { err, type Result } from "neverthrow";
import type { RunError } from "../core/errors.ts";
import { noticesAfter, noticesBefore } from "../core/notices.ts";
import { type Notice, notify, type Observer } from "../core/observer.ts";
import {
  type Action,
  type Happened,
  type RunOutcome,
  type RunPlan,
  type RunState,
  startRun,
} from "../core/run.ts";
import type { Source } from "../core/source.ts";
import { step } from "../core/step.ts";
import { alarm, sleep, unlessAborted } from "../postgres/alarm.ts";
import { readAhead } from "../postgres/read_ahead.ts";
import type { Applier } from "./applier.ts";
import { claimProgress } from "./claim_progress.ts";
import { commitBatch, commitSkip } from "./commit.ts";
import { openApplier } from "./open_applier.ts";
import { type Leader, leadershipLost } from "./take_leadership.ts";

/** What a leader needs to run its lane. */
export interface LaneRun {
  readonly source: Source;
  readonly plan: RunPlan;
  readonly signal?: AbortSignal;
  readonly observer?: Observer;
  /** Changes how batches are applied. */
  readonly wrap?: (applier: Applier) => Applier;
}

const READY: Happened = { kind: "Ready" };

/** Performs the core's steps for one lane until they finish. Its leader is the caller's to release. */
export async function runLane(leader: Leader, run: LaneRun): Promise<Result<RunOutcome, RunError>> {
  const { source, plan, signal, observer, wrap = (applier) => applier } = run;
  const { projector, lane, connection: { sql, lost } } = leader;
  const progress = await claimProgress(leader, source);
  if (progress.isErr()) return err(progress.error);
  const opened = await openApplier(sql, projector, lane, observer);
  if (opened.isErr()) return err(lost.aborted ? leadershipLost(projector.name) : opened.error);

  const applier = wrap(opened.value);
  const read = readAhead(source);
  const wakeUps = alarm();
  const over = signal === undefined ? lost : AbortSignal.any([signal, lost]);
  const consult = async <Value>(
    asked: Promise<Result<Value, RunError>>,
    then: (value: Value) => Happened,
  ): Promise<Happened> => (await unlessAborted(asked, over))?.match(then, trouble) ?? READY;

  function perform(
    action: Exclude<Action, { kind: "Finish" }>,
    state: RunState,
  ): Promise<Happened> {
    switch (action.kind) {
      case "Look":
        return consult(source.horizon(), (horizon) => ({ kind: "Looked", horizon }));
      case "Read":
        return consult(read(action.request), (page) => ({ kind: "Read", page }));
      case "Apply":
        return commitBatch(leader, applier, state.progress, action.batch, signal);
      case "Skip":
        return commitSkip(leader, state.progress, action);
      case "Idle":
        return wakeUps.wait(action.ms, over).then(() => READY);
      case "BackOff":
        return sleep(action.ms, over).then(() => READY);
      case "FindBlocker":
        return consult(source.blocker(), (blocker) => ({ kind: "FoundBlocker", blocker }));
    }
  }

  const unwatch = plan.mode === "continuous" ? source.watch(wakeUps.ring) : undefined;
  try {
    let state = startRun(projector, plan, progress.value);
    let happened = READY;
    while (true) {
      const now = performance.now();
      const next = step(state, happened, {
        now,
        random: Math.random(),
        aborted: !!signal?.aborted,
      });
      const { action } = next;
      if (action.kind === "Finish") return action.result;
      if (lost.aborted) return err(leadershipLost(projector.name));
      state = next.state;
      observer && report(observer, noticesBefore(state, action));
      happened = await perform(action, state);
      observer && report(observer, noticesAfter(state, action, happened, performance.now() - now));
    }
  } finally {
    await unwatch?.();
  }
}

function trouble(error: RunError): Happened {
  return { kind: "Trouble", error };
}

function report(observer: Observer, notices: readonly Notice[]): void {
  for (const notice of notices) notify(observer, notice);
}
