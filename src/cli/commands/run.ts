import { ok, safeTry } from "neverthrow";
import type { Notice } from "../../core/observer.ts";
import { superviseProjections } from "../../operations/supervise/supervise_projections.ts";
import { runProjection } from "../../projection/run_projection.ts";
import { type Ending, EXIT, type Running } from "../failure.ts";
import {
  describeOutcome,
  eachJob,
  type Job,
  type JobOptions,
  planJobs,
  runShown,
} from "../jobs.ts";
import { retryReporter } from "../progress.ts";
import type { Session } from "../session.ts";
import { stopSignal } from "../stop_signal.ts";
import { tell, warn } from "../terminal.ts";

const LEADERSHIP = { Taken: "leading", Released: "no longer leading", Lost: "lost its leadership" };

/** Runs a module's projectors until they have caught up or, under supervision, until stopped. */
export function run(
  session: Session,
  module: string,
  names: string[],
  options: JobOptions & { readonly continuous?: boolean },
): Running {
  return safeTry(async function* () {
    const jobs = yield* await planJobs(session, [module, names], options);
    if (options.continuous) return await supervise(jobs);
    return await eachJob(
      jobs,
      async (job) =>
        (await runShown(job, runProjection, job.projector.name)).andThen(describeOutcome),
    );
  });
}

async function supervise(jobs: readonly Job[]): Promise<Ending> {
  const signal = stopSignal();
  const report = retryReporter();

  function notify(notice: Notice): void {
    report(notice);
    if (!("consumer" in notice)) return;
    const { name, lane } = notice.consumer;
    const who = lane === 0 ? name : `${name}, lane ${lane}`;
    if (notice.kind === "Halted") warn(`${who} has halted: ${notice.error.message}`);
    if (notice.kind === "Leadership") void tell(`${who}: ${LEADERSHIP[notice.change]}.`);
    if (notice.kind === "Skipped") {
      void tell(`${who}: skipped the event at position ${notice.event.position}.`);
    }
  }

  await tell(`Supervising ${jobs.map(({ projector }) => projector.name).join(", ")}.`);
  // A supervisor has one source, and projectors may know the store by different ids.
  const ids = new Set(jobs.map(({ options }) => options.source.id));
  const ends = await Promise.all([...ids].map((id) => {
    const group = jobs.filter(({ options }) => options.source.id === id);
    const options = { ...group[0].options, signal, observer: { notify } };
    return superviseProjections(group.map(({ projector }) => projector), options);
  }));
  // Each halt was reported when it happened.
  return ends.find((end) => end.isErr() && end.error.kind !== "Halted") ??
    ok(ends.some((end) => end.isErr()) ? EXIT.failed : 0);
}
