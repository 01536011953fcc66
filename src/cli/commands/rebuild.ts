import { readFile } from "node:fs/promises";
import { err, ok, type Result, safeTry } from "neverthrow";
import { quote } from "../../core/describe.ts";
import { configuration } from "../../core/errors.ts";
import { checkRebuild } from "../../core/rebuild.ts";
import { rebuildName } from "../../core/rebuild_name.ts";
import { abandonRebuild } from "../../operations/rebuild/abandon_rebuild.ts";
import {
  type RebuildOutcome,
  rebuildProjection,
} from "../../operations/rebuild/rebuild_projection.ts";
import { confirm } from "../confirm.ts";
import { type Ending, type Failure, type Running, thrownFailure } from "../failure.ts";
import {
  describeOutcome,
  eachJob,
  type Job,
  type JobOptions,
  planJobs,
  runShown,
} from "../jobs.ts";
import type { Session } from "../session.ts";

interface RebuildOptions extends JobOptions {
  readonly alter?: string;
  readonly alterFile?: string;
  readonly abandon?: boolean;
}

/** Rebuilds a module's projectors beside their live tables and swaps, or abandons that. */
export function rebuild(
  session: Session,
  module: string,
  names: string[],
  options: RebuildOptions,
): Running {
  return safeTry<number | void, Failure>(async function* () {
    const { alterFile, abandon: offline } = options;
    const alter = alterFile === undefined ? options.alter : yield* await readSql(alterFile);
    const jobs = yield* await planJobs(session, [module, names], options, {
      destroys: true,
      offline,
    });
    if (options.abandon) return await abandon(jobs, options);
    if (alter !== undefined && jobs.length > 1) {
      return err(configuration("DDL changes the tables of one projector. Name that one."));
    }
    for (const { projector } of jobs) yield* checkRebuild(projector, alter);
    const effects = jobs.map(({ projector: { name, tables = [] } }) =>
      `Rebuilding ${quote(name)} replaces ${tables.join(", ")}, and drops the old rows.`
    );
    yield* await confirm(effects, options);
    const run = (...[projector, given]: Parameters<typeof rebuildProjection>): ReturnType<
      typeof rebuildProjection
    > => rebuildProjection(projector, { ...given, alter });
    return await eachJob(
      jobs,
      async (job) => (await runShown(job, run, rebuildName(job.projector.name))).andThen(describe),
    );
  });
}

async function abandon(jobs: readonly Job[], options: JobOptions): Promise<Ending> {
  const effects = jobs.map(({ projector: { name } }) =>
    `This drops the unfinished rebuild of ${quote(name)}. The live tables stay.`
  );
  const agreed = await confirm(effects, options);
  if (agreed.isErr()) return agreed;
  return await eachJob(
    jobs,
    async ({ projector, options }) =>
      (await abandonRebuild(projector, options))
        .map((found) => found ? "rebuild abandoned." : "no rebuild was under way."),
  );
}

function describe(outcome: RebuildOutcome): Result<string, Failure> {
  const state = outcome.swapped
    ? "The new tables are live."
    : "The live tables are untouched, and the same command resumes.";
  return describeOutcome(outcome)
    .map((text) => `${text} ${state}`)
    .mapErr((error) => ({ ...error, message: `${error.message} ${state}` }));
}

async function readSql(path: string): Promise<Result<string, Failure>> {
  try {
    // A TextDecoder drops the byte order mark that some editors write.
    return ok(new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path)));
  } catch (thrown) {
    return err(
      configuration(`Cannot read ${quote(path)} as UTF-8: ${thrownFailure(thrown).message}.`),
    );
  }
}
