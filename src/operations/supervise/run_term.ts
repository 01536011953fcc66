import { err } from "neverthrow";
import { notify, type Observer } from "../../core/observer.ts";
import type { Projector } from "../../core/projector.ts";
import type { RunPlan } from "../../core/run.ts";
import { afterTerm, type Sequel } from "../../core/supervision.ts";
import { unlessAborted } from "../../postgres/alarm.ts";
import { runLane } from "../../projection/run_lane.ts";
import type { RunOptions } from "../../projection/run_projection.ts";
import { takeLeadership } from "../../projection/take_leadership.ts";

/** One try at leading a lane, and the run that follows if it succeeds. */
export interface Term {
  /** Resolves once leadership is released. `led` is whether it was ever taken. */
  readonly ended: Promise<{ readonly sequel: Sequel; readonly led: boolean }>;
  /** Aborting it ends the run between two transactions. */
  readonly stop: AbortController;
}

/** Starts a {@link Term}, after `failures` failed ones in a row. A halt in the run is stored. */
export function runTerm(
  projector: Projector,
  options: RunOptions & { readonly lane: number; readonly plan: RunPlan },
  failures: number,
): Term {
  const stop = new AbortController();
  let progressed = false;
  const { observer: user } = options;
  const observer: Observer = {
    around: user?.around && ((...given) => user.around?.(...given)),
    notify(notice) {
      progressed ||= notice.kind === "Progressed";
      user && notify(user, notice);
    },
  };

  async function run(): Term["ended"] {
    // One that cannot reach the source must not keep out one that can.
    const reached = await unlessAborted(options.source.storeId(), stop.signal);
    if (reached === undefined) return { sequel: { kind: "StandBy" }, led: false };
    const taken = reached.isErr() ? err(reached.error) : await takeLeadership(projector, options);
    const since = performance.now();
    const result = taken.isErr()
      ? err(taken.error)
      : await runLane(taken.value, { ...options, observer, signal: stop.signal });
    const lastedMs = performance.now() - since;
    const sequel = afterTerm(result, { failures, progressed, lastedMs }, Math.random());
    if (taken.isOk()) await taken.value.release(sequel.kind === "Halt" ? sequel.halt : undefined);
    return { sequel, led: taken.isOk() };
  }

  return { ended: run(), stop };
}
