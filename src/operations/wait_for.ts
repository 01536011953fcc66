import { err, type Result } from "neverthrow";
import { check, integerProblem } from "../core/checks.ts";
import type { AccessError } from "../core/errors.ts";
import {
  nameOf,
  positionProblem,
  projectorNameProblem,
  type ProjectorOrName,
  signalProblem,
} from "../core/operation_checks.ts";
import {
  type AwaitedLane,
  lookDelay,
  MIN_LOOK_MS,
  waitCancelled,
  type WaitError,
  waitTimedOut,
  waitVerdict,
} from "../core/waiting.ts";
import { alarm, sleep } from "../postgres/alarm.ts";
import { ask } from "../postgres/ask.ts";
import { identifier, query } from "../postgres/query.ts";
import type { Destination } from "../projection/destination.ts";
import { LOOK_DEADLINE_MS } from "./lane_records.ts";

/** How long to wait for a projector. */
export interface WaitOptions {
  /** Default 10,000. */
  readonly timeoutMs?: number;
  /** Ends the wait, as `WaitCancelled`. */
  readonly signal?: AbortSignal;
}

type WaitFor = (
  projector: ProjectorOrName,
  position: number,
  options?: WaitOptions,
) => Promise<Result<void, WaitError>>;

interface Waiter {
  readonly name: string;
  readonly position: number;
  readonly since: number;
  readonly end: (result: Result<void, WaitError>) => void;
  last?: Result<readonly AwaitedLane[], AccessError>;
}

/** Makes a destination's `waitFor`. All waits share one loop, which runs only while there are any. */
export function waitFor(destination: Destination): WaitFor {
  // Grouped by signal, which gets one listener however many waits it can end.
  const waiters = new Map<AbortSignal | undefined, Set<Waiter>>();
  const change = alarm();
  let looking = false;

  function cancel({ target }: Event): void {
    const signal = target as AbortSignal;
    waiters.get(signal)?.forEach(({ name, end }) => end(err(waitCancelled(name, signal.reason))));
  }

  async function loop(): Promise<void> {
    looking = true;
    while (waiters.size > 0) {
      const ready = await destination.ready();
      // Only those who were here before the look: it may predate what a later one has seen.
      const asking = [...waiters.values()].flatMap((group) => [...group]);
      const names = [...new Set(asking.map(({ name }) => name))];
      const seen = ready.isErr() ? err(ready.error) : await readLanes(destination, names);
      let youngest = 0;
      for (const waiter of asking) {
        const { name, position, since } = waiter;
        waiter.last = seen.map((all) => all.get(name) ?? []);
        const verdict = waiter.last.match<Result<void, WaitError> | undefined>(
          (lanes) => waitVerdict(name, lanes, position),
          (error) => error.kind === "Database" && error.transient ? undefined : err(error),
        );
        if (verdict !== undefined) waiter.end(verdict);
        else youngest = Math.max(youngest, since);
      }
      if (waiters.size === 0) break;
      const now = performance.now();
      await change.wait(lookDelay(now - youngest));
      const early = MIN_LOOK_MS - (performance.now() - now);
      if (waiters.size > 0 && early > 0) await sleep(early);
    }
    looking = false;
  }

  return (projector, position, options) =>
    new Promise((resolve) => {
      const name = nameOf(projector);
      const { timeoutMs = 10_000, signal } = options ?? {};
      const valid = check(
        projectorNameProblem(name),
        positionProblem("The position to wait for", position),
        integerProblem("timeoutMs", timeoutMs, 1),
        signalProblem(signal),
      );
      if (valid.isErr()) return resolve(valid);
      if (signal?.aborted) return resolve(err(waitCancelled(name, signal.reason)));

      const group = waiters.get(signal) ?? new Set();
      const timer = setTimeout(
        () => end(err(waitTimedOut(name, position, timeoutMs, waiter.last))),
        timeoutMs,
      );
      const end: Waiter["end"] = (result) => {
        if (!group.delete(waiter)) return;
        clearTimeout(timer);
        if (group.size === 0) {
          waiters.delete(signal);
          signal?.removeEventListener("abort", cancel);
        }
        if (waiters.size === 0) change.ring();
        resolve(result);
      };
      const waiter: Waiter = { name, position, since: performance.now(), end };
      waiters.set(signal, group.add(waiter));
      if (group.size === 1) signal?.addEventListener("abort", cancel);
      if (looking) change.ring();
      else void loop();
    });
}

async function readLanes(
  { sql, schema: schemaName }: Destination,
  names: readonly string[],
): Promise<Result<Map<string, AwaitedLane[]>, AccessError>> {
  const schema = identifier(schemaName);
  // A leader's row without progress counts only for a projector that has none in any lane.
  const pending = query(
    sql,
    `select projector, json_agg(json_build_object(
       'position', p.position, 'released', l.term is null, 'halt', l.halt) order by lane) as lanes
     from ${schema}.progress p full join ${schema}.leaders l using (projector, lane)
     where projector in (select json_array_elements_text($1::json)) and (p.position is not null
       or not exists (select from ${schema}.progress other where other.projector = l.projector))
     group by projector`,
    [JSON.stringify(names)],
  );
  return (await ask("read the projectors' progress", pending, LOOK_DEADLINE_MS))
    .map((rows) => new Map(rows.map((row) => [`${row.projector}`, JSON.parse(`${row.lanes}`)])));
}
