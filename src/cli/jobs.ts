import { err, ok, type Result, type ResultAsync, safeTry } from "neverthrow";
import { quote } from "../core/describe.ts";
import { configuration } from "../core/errors.ts";
import type { LaneRecords } from "../core/lane_record.ts";
import { laneCount } from "../core/lanes.ts";
import type { Projector } from "../core/projector.ts";
import type { RunOutcome } from "../core/run.ts";
import { laneRecords } from "../operations/lane_records.ts";
import type { RunOptions } from "../projection/run_projection.ts";
import { eventStore } from "../store/event_store.ts";
import type { ConfirmOptions } from "./confirm.ts";
import { type Ending, type Failure, reportFailure } from "./failure.ts";
import { count, several } from "./format.ts";
import { loadProjectors } from "./load_projectors.ts";
import { withProgress } from "./progress.ts";
import { isAbsent, type Session } from "./session.ts";
import { chooseSourceId } from "./source_ids.ts";
import { stopSignal } from "./stop_signal.ts";
import { tell, warn } from "./terminal.ts";

/** What the commands on a module's projectors take. */
export interface JobOptions extends ConfirmOptions {
  readonly source?: string;
  readonly leadership?: "session" | "lease";
  readonly all?: boolean;
}

/** A projector, and all that it takes to run it. */
export interface Job {
  readonly projector: Projector;
  readonly options: RunOptions;
  /** What the destination knew when the command began. */
  readonly records: LaneRecords;
}

/** What a command does to its projectors. */
export interface Intent {
  /** It takes several only when they are named, or with `--all`. */
  readonly destroys?: boolean;
  /** It reads no events, and so needs no store. */
  readonly offline?: boolean;
}

/** Loads a module's projectors, connects, and settles each one's source id. */
export function planJobs(
  session: Session,
  [module, names]: readonly [string, readonly string[]],
  { source, leadership, all }: JobOptions,
  { destroys, offline }: Intent = {},
): ResultAsync<Job[], Failure> {
  return safeTry<Job[], Failure>(async function* () {
    if (all && names.length > 0) {
      return err(configuration("Name projectors or pass --all, not both."));
    }
    const { projectors, client } = yield* await loadProjectors(module, names);
    if (destroys && !all && names.length === 0 && projectors.length > 1) {
      const exported = projectors.map(({ name }) => quote(name)).join(", ");
      return err(configuration(`${quote(module)} exports ${exported}. Name some, or pass --all.`));
    }
    const found = await session.store();
    const present = offline && isAbsent(found) ? undefined : yield* found;
    const storeId = present && (yield* await present.source("identity").storeId());
    const destination = yield* await session.destination({ client });
    const store = present ?? eventStore(destination.sql, { schema: session.storeSchema });
    const { records } = yield* await laneRecords(destination);
    const jobs: Job[] = [];
    for (const projector of projectors) {
      const { id, guessed } = yield* chooseSourceId(projector.name, records, storeId, source);
      if (guessed && !offline) {
        warn(`${projector.name} starts with source id ${quote(id)}; --source sets another.`);
      }
      jobs.push({
        projector,
        records,
        options: { source: store.source(id), destination, leadership },
      });
    }
    return ok(jobs);
  });
}

/** Does the jobs in turn. A failure does not keep the rest from running, but a signal does. */
export async function eachJob(
  jobs: readonly Job[],
  perform: (job: Job) => Promise<Result<string, Failure>>,
): Promise<Ending> {
  const signal = stopSignal();
  let code: number | undefined;
  for (const job of jobs) {
    if (signal.aborted) break;
    const done = await perform({ ...job, options: { ...job.options, signal } });
    if (done.isOk()) await tell(`${job.projector.name}: ${done.value}`);
    const own = done.isErr() ? reportFailure(done.error) : undefined;
    code ??= own;
  }
  return ok(code ?? signal.reason);
}

/** Runs a job under a progress bar that starts at the progress stored under `from`, or else at 0. */
export async function runShown<Outcome>(
  { projector, options, records }: Job,
  run: (projector: Projector, options: RunOptions) => Promise<Result<Outcome, Failure>>,
  from?: string,
): Promise<Result<Outcome, Failure>> {
  const horizon = await options.source.horizon();
  if (horizon.isErr()) return err(horizon.error);
  const stored = from === undefined ? undefined : records.get(from);
  const lanes = Array.from(
    { length: laneCount(projector) },
    (_, lane) => stored?.[lane]?.progress?.position ?? 0,
  );
  const course = { name: projector.name, lanes, head: horizon.value.head.position };
  return await withProgress(course, (observer) => run(projector, { ...options, observer }));
}

/** Says how a run ended. A Stop leaves events unapplied, so it counts as a failure. */
export function describeOutcome(outcome: RunOutcome): Result<string, Failure> {
  const { kind, position, processed, skipped, stoppedAt } = outcome;
  if (stoppedAt !== undefined) {
    return err({ kind, message: `${stoppedAt.message} Its onError chose Stop.` });
  }
  const counts = `${several(processed, "event")} applied` +
    (skipped > 0 ? `, ${count(skipped)} skipped` : "");
  return ok(
    `${kind === "CaughtUp" ? "caught up" : "interrupted"} at position ${position}, ${counts}.`,
  );
}
