import { err, ok, Result } from "neverthrow";
import { check } from "../../core/checks.ts";
import type { AccessError, ConfigurationError, SchemaTooNew } from "../../core/errors.ts";
import { projectorsProblem } from "../../core/operation_checks.ts";
import type { Projector } from "../../core/projector.ts";
import { rebuildName } from "../../core/rebuild_name.ts";
import { type Halted, halted, recoveryDelay } from "../../core/supervision.ts";
import { alarm, unlessAborted } from "../../postgres/alarm.ts";
import { isEnded } from "../../postgres/database_error.ts";
import { SILENCE_TIMEOUT_MS } from "../../postgres/guarded_connection.ts";
import { checkRun, type RunOptions } from "../../projection/run_projection.ts";
import { laneRecords, type Survey } from "../lane_records.ts";
import { laneKeeper } from "./lane_keeper.ts";
import { membership } from "./membership.ts";
import { type Report, report } from "./report.ts";

/** What {@link superviseProjections} takes: the options of a continuous run. */
export type SuperviseOptions = Omit<RunOptions, "mode" | "blockedTimeoutMs">;

/** What supervision can end with. Only after `Halted` may anything have run. */
export type SuperviseError = ConfigurationError | Halted | SchemaTooNew;

const TICK_MS = 250;

/**
 * Keeps projectors running, on any number of processes, until the signal aborts, the destination's
 * client is ended or all have halted. It stands by for the lanes that others lead, takes over when
 * they fail, shares lanes evenly, and retries all trouble for ever. A halt ends one projector, goes
 * to the observer at once (or else to standard error), and makes the result `Halted`. All
 * leadership is released before it resolves.
 */
export async function superviseProjections(
  projectors: readonly Projector[],
  options: SuperviseOptions,
): Promise<Result<void, SuperviseError>> {
  const run = { ...options, mode: "continuous" } as const;
  const plans = check(projectorsProblem(projectors))
    .andThen(() => Result.combine(projectors.map((projector) => checkRun(projector, run))));
  if (plans.isErr()) return err(plans.error);

  const { destination, observer, signal = new AbortController().signal } = run;
  const ticks = alarm();
  const members = membership(destination, run.leadershipTimeoutMs ?? SILENCE_TIMEOUT_MS);
  const keepers = projectors.map((projector, index) =>
    laneKeeper(projector, { ...run, plan: plans.value[index] }, members, ticks.ring)
  );
  const watched = keepers.flatMap(({ name }) => [name, rebuildName(name)]);
  const reportAll = (what: Report): void =>
    keepers.forEach(({ name, halt }) => halt() ?? report(observer, name, 0, what));

  async function look(): Promise<Result<Survey, AccessError>> {
    const ready = await destination.ready();
    return ready.isErr() ? err(ready.error) : await laneRecords(destination, watched);
  }

  let failures = 0;
  while (!signal.aborted && !keepers.every((keeper) => keeper.finished())) {
    const lookedAt = performance.now();
    const survey = await unlessAborted(look(), signal);
    if (survey === undefined) break;
    if (survey.isOk()) await Promise.all(keepers.map(({ act }) => act(survey.value, lookedAt)));
    const sharing = keepers.filter((keeper) => keeper.shares()).map(({ name }) => name);
    const done = survey.isOk() ? await members.offer(sharing) : survey;
    failures = done.isOk() ? 0 : failures + 1;
    const delayMs = survey.isOk() ? TICK_MS : recoveryDelay(failures, Math.random());
    if (done.isErr()) {
      const { error } = done;
      // These come only from a destination that was never ready, so nothing is running.
      if (error.kind === "Configuration" || error.kind === "SchemaTooNew") {
        reportAll({ kind: "Halted", error });
        return err(error);
      }
      if (isEnded(error)) break;
      reportAll({ kind: "Retrying", error, attempt: failures, delayMs });
    }
    await ticks.wait(delayMs, signal);
  }

  await Promise.all([members.offer([]), ...keepers.map((keeper) => keeper.stop())]);
  const halts = keepers.flatMap((keeper) => keeper.halt() ?? []);
  return halts.length === 0 ? ok() : err(halted(halts));
}
