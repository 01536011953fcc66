import { ok, type Result, safeTry } from "neverthrow";
import { quote } from "../../core/describe.ts";
import { replayProjection, resetProjection } from "../../projection/reset_projection.ts";
import { confirm } from "../confirm.ts";
import type { Failure, Running } from "../failure.ts";
import { several } from "../format.ts";
import {
  describeOutcome,
  eachJob,
  type Job,
  type JobOptions,
  planJobs,
  runShown,
} from "../jobs.ts";
import type { Session } from "../session.ts";
import { countSkipped } from "../skipped_events.ts";
import { DEFAULT_SOURCE_ID } from "../source_ids.ts";

/** Empties the models of a module's projectors, and deletes their progress. */
export function reset(
  session: Session,
  module: string,
  names: string[],
  options: JobOptions,
): Running {
  return safeTry(async function* () {
    const jobs = yield* await planJobs(session, [module, names], options, {
      destroys: true,
      offline: true,
    });
    yield* await confirm(yield* await effects(jobs), options);
    return await eachJob(jobs, async ({ projector, options }) => {
      // The id goes with the progress, so the next run cannot look it up.
      const { id } = options.source;
      const hint = id === DEFAULT_SOURCE_ID ? "" : ` Its next run needs --source ${quote(id)}.`;
      return (await resetProjection(projector, options)).map(() => `reset.${hint}`);
    });
  });
}

/** Resets a module's projectors, and runs each from the first event. */
export function replay(
  session: Session,
  module: string,
  names: string[],
  options: JobOptions,
): Running {
  return safeTry(async function* () {
    const jobs = yield* await planJobs(session, [module, names], options, { destroys: true });
    const refill = "Readers see a partial model until the replay has caught up.";
    yield* await confirm([...yield* await effects(jobs), refill], options);
    return await eachJob(
      jobs,
      async (job) => (await runShown(job, replayProjection)).andThen(describeOutcome),
    );
  });
}

async function effects(jobs: readonly Job[]): Promise<Result<string[], Failure>> {
  const skipped = await countSkipped(jobs[0].options.destination);
  return skipped.andThen((counts) =>
    ok(jobs.map(({ projector: { name, tables, reset } }) => {
      const model = reset === undefined && tables !== undefined
        ? `empties ${tables.join(", ")}`
        : "empties its model";
      const events = counts.get(name);
      const letters = events === undefined ? "" : ` and ${several(events, "skipped event")}`;
      return `Resetting ${quote(name)} ${model}, and deletes its progress${letters}.`;
    }))
  );
}
