import type { Result } from "neverthrow";
import type { Batch } from "../core/batch.ts";
import { describeCause, quote } from "../core/describe.ts";
import type { AfterCommitFailed, ApplicationError, RunError } from "../core/errors.ts";
import type { Envelope } from "../core/event.ts";
import type { StoredState } from "../core/fold.ts";
import { joinLanes } from "../core/halt.ts";
import { identityOf, type Progress } from "../core/progress.ts";
import type { FoldKey, Projector } from "../core/projector.ts";
import {
  type Action,
  type Happened,
  type RunOutcome,
  type RunPlan,
  type RunState,
  startRun,
} from "../core/run.ts";
import { type Source, START } from "../core/source.ts";
import type { Statement } from "../core/statement.ts";
import { step } from "../core/step.ts";
import { applyInMemory, type Effect } from "./apply_in_memory.ts";
import type { Rows } from "./memory_query.ts";
import { settle } from "./settle.ts";

/**
 * Stands in for the server: gives a query's rows, or nothing for none, or throws its SQL error. An
 * event may be applied again after a rollback, so go by the arguments, not by counting calls.
 */
export type Reply = (
  statement: Statement,
  context: { readonly event: Envelope; readonly attempt: number },
) => Rows | void | Promise<Rows | void>;

/** What one run in memory committed. */
export interface MemoryRun {
  readonly result: Result<RunOutcome, RunError>;
  readonly effects: readonly Effect[];
  readonly afterCommit: readonly unknown[];
  readonly skipped: readonly ApplicationError[];
  readonly waits: readonly number[];
}

/** A destination in memory, which keeps its rows and progress from one run to the next. */
export interface MemoryRunner {
  readonly rows: Map<FoldKey, StoredState>;
  /** Runs each lane in turn, up to the end of the source. */
  run(replaying: boolean): Promise<MemoryRun>;
}

/** Performs the core's steps in memory, on a clock that moves only when the run waits. */
export function memoryRunner(
  projector: Projector,
  plan: RunPlan,
  source: Source,
  reply: Reply | undefined,
): MemoryRunner {
  const identity = identityOf(projector, source.id, "memory");
  const cursors = Array.from({ length: identity.lanes }, () => START);
  const rows = new Map<FoldKey, StoredState>();

  async function run(replaying: boolean): Promise<MemoryRun> {
    const effects: Effect[] = [];
    const afterCommit: unknown[] = [];
    const skipped: ApplicationError[] = [];
    const waits: number[] = [];
    let now = 0;

    async function apply({ retrying }: RunState, batch: Batch): Promise<Happened> {
      const applied = await applyInMemory(projector, batch.deliveries, rows, (event) => {
        const attempt = retrying?.position === event.position ? retrying.attempts + 1 : 1;
        return (statement) => reply?.(statement, { event, attempt });
      });
      if (applied.isErr()) return { ...applied.error, batch };
      for (const [key, row] of applied.value.rows) row ? rows.set(key, row) : rows.delete(key);
      effects.push(...applied.value.effects);
      let failure: AfterCommitFailed | undefined;
      for (const action of applied.value.effects.flatMap(({ actions }) => actions)) {
        (await settle(action)).match(
          (value) => afterCommit.push(value),
          (cause) => failure ??= afterCommitFailed(projector.name, batch.end.position, cause),
        );
      }
      const processed = batch.deliveries.length;
      return { kind: "Committed", cursor: batch.end, processed, skipped: 0, afterCommit: failure };
    }

    async function perform(
      state: RunState,
      action: Exclude<Action, { kind: "Finish" }>,
    ): Promise<Happened> {
      switch (action.kind) {
        case "Look":
          return (await source.horizon()).match(
            (horizon) => ({ kind: "Looked", horizon }),
            trouble,
          );
        case "Read":
          return (await source.read(action.request))
            .match((page) => ({ kind: "Read", page }), trouble);
        case "Apply":
          return await apply(state, action.batch);
        case "Skip":
          skipped.push(action.error);
          return { kind: "Committed", cursor: action.end, processed: 0, skipped: 1 };
        case "Idle":
        case "BackOff":
          waits.push(action.ms);
          now += action.ms;
          return { kind: "Ready" };
        case "FindBlocker":
          return { kind: "FoundBlocker", blocker: null };
      }
    }

    async function runLane(lane: number): Promise<Result<RunOutcome, RunError>> {
      const progress: Progress = {
        projector: projector.name,
        lane,
        identity,
        generation: "1",
        cursor: cursors[lane],
        replays: replaying ? [{ ...identity, positions: [Infinity] }] : [],
      };
      let state = startRun(projector, plan, progress);
      for (let happened: Happened = { kind: "Ready" };;) {
        const next = step(state, happened, { now, random: 0, aborted: false });
        state = next.state;
        cursors[lane] = state.progress.cursor;
        if (next.action.kind === "Finish") return next.action.result;
        happened = await perform(state, next.action);
      }
    }

    const results: Result<RunOutcome, RunError>[] = [];
    for (const lane of cursors.keys()) results.push(await runLane(lane));
    effects.sort((a, b) => a.position - b.position);
    skipped.sort((a, b) => a.event.position - b.event.position);
    return { result: joinLanes(results), effects, afterCommit, skipped, waits };
  }

  return { rows, run };
}

function afterCommitFailed(name: string, position: number, cause: unknown): AfterCommitFailed {
  const message = `Projector ${quote(name)} committed through position ${position}, and then an ` +
    `after-commit action failed (${describeCause(cause)}).`;
  return { kind: "AfterCommitFailed", message, position, cause };
}

function trouble(error: RunError): Happened {
  return { kind: "Trouble", error };
}
