import type { ErrorOf } from "../../core/errors.ts";
import type { Halt } from "../../core/halt.ts";
import { anyProgress, type LaneRecord } from "../../core/lane_record.ts";
import { laneCount } from "../../core/lanes.ts";
import type { Projector } from "../../core/projector.ts";
import { rebuildName } from "../../core/rebuild_name.ts";
import type { RunPlan } from "../../core/run.ts";
import { type LaneView, shareLanes } from "../../core/share_lanes.ts";
import {
  fateOfOwnHalt,
  isAiling,
  type ProjectorHalt,
  recoveryDelay,
  type Refusal,
  type Standing,
  standingOf,
} from "../../core/supervision.ts";
import { ask } from "../../postgres/ask.ts";
import { identifier, query } from "../../postgres/query.ts";
import type { RunOptions } from "../../projection/run_projection.ts";
import { LOOK_DEADLINE_MS, type Survey } from "../lane_records.ts";
import type { Membership } from "./membership.ts";
import { report } from "./report.ts";
import { runTerm, type Term } from "./run_term.ts";

/** One projector under a supervisor. */
export interface LaneKeeper {
  readonly name: string;
  /** Takes and sheds lanes by what a look begun at `lookedAt` showed. */
  act(survey: Survey, lookedAt: number): Promise<void>;
  /** Whether it wants a share of the lanes. */
  shares(): boolean;
  /** Why it has halted, if it has. */
  halt(): ProjectorHalt | undefined;
  /** Whether it has halted, and has nothing left to store. */
  finished(): boolean;
  /** Stops its runs, and resolves once their leadership is released. */
  stop(): Promise<unknown>;
}

interface Lane {
  term?: Term;
  freeSince?: number;
  failures: number;
  retryAt: number;
}

/** Makes a {@link LaneKeeper}. It calls `wake` when it has use for a new look. */
export function laneKeeper(
  projector: Projector,
  options: RunOptions & { readonly plan: RunPlan },
  members: Membership,
  wake: () => void,
): LaneKeeper {
  const { name } = projector;
  const { observer, destination, source } = options;
  const lanes = Array.from({ length: laneCount(projector) }, (): Lane => ({
    failures: 0,
    retryAt: 0,
  }));
  let standing: Standing | undefined;
  let refusal: Refusal | undefined;
  let halted: ProjectorHalt | undefined;
  /** A halt that came without leadership, and so is not stored yet. */
  let own: { halt: Halt; generation: string | undefined; since?: number } | undefined;

  const stop = (): Promise<unknown> =>
    Promise.all(lanes.map(({ term }) => (term?.stop.abort(), term?.ended)));

  function haltAll(lane: number, halt: Halt, error: ErrorOf<string>): void {
    void stop();
    halted ??= { projector: name, ...halt, cause: error.cause };
    report(observer, name, lane, { kind: "Halted", error: { ...error, kind: halt.kind } });
  }

  function take(index: number, generation: string | undefined): void {
    const lane = lanes[index];
    lane.term = runTerm(projector, { ...options, lane: index }, lane.failures);
    void lane.term.ended.then(({ sequel, led }) => {
      lane.term = lane.freeSince = undefined;
      if (led) lane.failures = 0;
      if (sequel.kind === "Retry") {
        lane.failures = sequel.attempt;
        lane.retryAt = performance.now() + sequel.delayMs;
        report(observer, name, index, { ...sequel, kind: "Retrying" });
      } else if (sequel.kind === "Refused") refusal = { error: sequel.error, generation };
      else if (sequel.kind === "Halt" && (led || halted === undefined)) {
        if (!led) own = { halt: sequel.halt, generation };
        haltAll(index, sequel.halt, sequel.error);
      }
      if (halted !== undefined) wake();
    });
  }

  function viewOf(lane: Lane, record: LaneRecord | undefined, lookedAt: number): LaneView {
    const { term, retryAt } = lane;
    const free = term === undefined && !record?.led && lookedAt >= retryAt;
    lane.freeSince = free ? lane.freeSince ?? lookedAt : undefined;
    if (lane.freeSince !== undefined) return { kind: "Free", forMs: lookedAt - lane.freeSince };
    return { kind: term === undefined || term.stop.signal.aborted ? "Unavailable" : "Mine" };
  }

  async function settleOwnHalt(live: readonly LaneRecord[], lookedAt: number): Promise<void> {
    if (own === undefined) return;
    // The wait for a successor starts with the first look in which no lane can be ours.
    if (own.since === undefined || lookedAt < own.since) {
      if (lanes.every(({ term }) => term === undefined)) own.since ??= performance.now();
      return;
    }
    const fate = fateOfOwnHalt(live, own.generation, lookedAt - own.since);
    if (fate === "Store") {
      const leaders = `${identifier(destination.schema)}.leaders`;
      const pending = query(
        destination.sql,
        `insert into ${leaders} as l (projector, lane, halt) values ($1, 0, $2::json)
         on conflict (projector, lane) do update set halt = excluded.halt
         where l.halt is null and l.term is not distinct from $3::uuid`,
        [name, JSON.stringify(own.halt), live.find(({ lane }) => lane === 0)?.term ?? null],
      );
      await ask("store a halt", pending, LOOK_DEADLINE_MS);
    }
    if (fate !== "Wait") own = undefined;
  }

  async function act({ records, members: offers }: Survey, lookedAt: number): Promise<void> {
    const live = records.get(name) ?? [];
    if (halted !== undefined) return await settleOwnHalt(live, lookedAt);
    const generation = anyProgress(live)?.generation;
    const before = standing;
    const rebuild = records.get(rebuildName(name));
    standing = standingOf(projector, source.id, { live, rebuild }, refusal);
    if (standing.kind === "Misfit") {
      const { kind, message } = standing.error;
      own = { halt: { kind, message }, generation };
      return haltAll(0, own.halt, standing.error);
    }
    if (standing.kind === "Early") {
      void stop();
      if (before?.kind === "Early") return;
      const delayMs = recoveryDelay(1, 0);
      return report(observer, name, 0, { ...standing, kind: "Retrying", attempt: 1, delayMs });
    }

    const views = lanes.map((lane, index) =>
      viewOf(lane, live.find((record) => record.lane === index), lookedAt)
    );
    const others = Object.keys(offers).filter((id) => offers[id].includes(name));
    const moves = shareLanes(name, views, members.id, lanes.length > 1 ? others : []);
    for (const index of moves.shed) lanes[index].term?.stop.abort();
    for (const index of moves.take) take(index, generation);
    if (moves.rollCall) await members.callRoll(name);
  }

  return {
    name,
    act,
    stop,
    halt: () => halted,
    finished: () => halted !== undefined && own === undefined,
    shares: () =>
      lanes.length > 1 && halted === undefined && standing?.kind === "Fits" &&
      !lanes.some(({ failures, retryAt }) => isAiling(failures, performance.now() - retryAt)),
  };
}
