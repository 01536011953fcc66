import { err, Result } from "neverthrow";
import { checkProjector } from "../core/check_projector.ts";
import { check, nameProblem } from "../core/checks.ts";
import type {
  AccessError,
  ConfigurationError,
  ErrorOf,
  LeadershipBusy,
  LeadershipLost,
  RunError,
} from "../core/errors.ts";
import { haltOf, joinLanes } from "../core/halt.ts";
import { laneCount } from "../core/lanes.ts";
import { notify } from "../core/observer.ts";
import { signalProblem } from "../core/operation_checks.ts";
import type { Projector } from "../core/projector.ts";
import { usersName } from "../core/rebuild_name.ts";
import { planRun, type RunOutcome, type RunPlan, type RunSettings } from "../core/run.ts";
import type { Source } from "../core/source.ts";
import { isEnded } from "../postgres/database_error.ts";
import { type LaneRun, runLane } from "./run_lane.ts";
import {
  checkLeadership,
  type Leader,
  leadershipLost,
  type LeadershipOptions,
  takeLeadership,
} from "./take_leadership.ts";

/** What a run of a projector takes. */
export interface RunOptions extends RunSettings, LeadershipOptions {
  /** Where the events come from. It may be another pool, schema or server than the destination. */
  readonly source: Source;
  /** Ends the run, as `Cancelled`. A running `apply`, commit or after-commit action finishes. */
  readonly signal?: AbortSignal;
}

/**
 * Runs a projector, in all its lanes, for one term of leadership. Each event's effect commits in
 * one transaction with the progress past it, so it takes effect in the destination exactly once,
 * however this call ends and however often it is made.
 */
export function runProjection(
  projector: Projector,
  options: RunOptions,
): Promise<Result<RunOutcome, RunError>> {
  return leadAllLanes(
    projector,
    options,
    (leaders, plan) => runLanes(leaders, { ...options, plan }),
  );
}

/** Checks all that a run is given, before it does anything. */
export function checkRun(
  projector: Projector,
  options: RunOptions,
): Result<RunPlan, ConfigurationError> {
  return checkProjector(projector)
    .andThen(() => checkLeadership(options))
    .andThen(() =>
      check(
        typeof options.source?.horizon === "function"
          ? nameProblem("A source's id", options.source.id)
          : 'source must be a Source, such as store.source("primary").',
        signalProblem(options.signal),
      )
    )
    .andThen(() => planRun(projector, options));
}

/** Leads every lane of a projector while `use` runs, or none of them. */
export async function leadAllLanes<Value, Failure extends ErrorOf<string>>(
  projector: Projector,
  options: RunOptions,
  use: (leaders: readonly Leader[], plan: RunPlan) => Promise<Result<Value, Failure>>,
): Promise<Result<Value, Failure | AccessError | LeadershipBusy | LeadershipLost>> {
  const plan = checkRun(projector, options);
  if (plan.isErr()) return err(plan.error);
  const take = (lane: number): ReturnType<typeof takeLeadership> =>
    takeLeadership(projector, { ...options, lane });
  // Lane 0 goes first, so that two runners that start together do not each get half and give up.
  const taken = [await take(0)];
  if (taken[0].isOk()) {
    const others = Array.from({ length: laneCount(projector) - 1 }, (_, lane) => take(lane + 1));
    taken.push(...await Promise.all(others));
  }
  try {
    const leaders = Result.combine(taken);
    if (leaders.isErr()) return err(leaders.error);
    const result = await use(leaders.value, plan.value);
    // A lost leader's client is ended, which of a user's client would mean for good.
    const lost = leaders.value.some(({ connection }) => connection.lost.aborted);
    if (!lost || result.isOk() || !isEnded(result.error)) return result;
    return err(leadershipLost(usersName(projector), result.error.cause));
  } finally {
    await Promise.all(taken.map((leader) => leader.isOk() && leader.value.release()));
  }
}

/** Runs lanes side by side. One that fails or stops ends the others, and stores its halt. */
export async function runLanes(
  leaders: readonly Leader[],
  run: LaneRun,
  sourceOf: (leader: Leader) => Source = () => run.source,
): Promise<Result<RunOutcome, RunError>> {
  const { observer } = run;
  const ended = new AbortController();
  const signal = run.signal ? AbortSignal.any([run.signal, ended.signal]) : ended.signal;
  return joinLanes(
    await Promise.all(leaders.map(async (leader) => {
      const result = await runLane(leader, { ...run, source: sourceOf(leader), signal });
      if (result.isErr() || result.value.kind === "Stopped") ended.abort();
      const halt = haltOf(result);
      if (halt !== undefined) {
        await leader.release(halt);
        const consumer = {
          kind: "projector",
          name: leader.projector.name,
          lane: leader.lane,
        } as const;
        const error = result.isErr() ? result.error : halt;
        observer && notify(observer, { kind: "Halted", consumer, error });
      }
      return result;
    })),
  );
}
