import { setTimeout as sleep } from "node:timers/promises";
import type { Fault } from "./faults.ts";
import type { Random } from "./random.ts";

/** How to run a storm. */
export interface Storm {
  readonly faults: Readonly<Record<string, Fault>>;
  readonly random: Random;
  /** How many faults must land, at least. */
  readonly count: number;
  /** The share of its events that the run has stored, from 0 to 1 and beyond. */
  readonly share: () => number;
  /** Gets the number that have landed, by kind. */
  readonly landed: Map<string, number>;
  /** Calls the storm off. */
  readonly signal: AbortSignal;
}

const GAP_MS = 80;
const STALL_MS = 90_000;

/**
 * Injects faults, spread over the run's events, until enough have landed and each kind has. Faults
 * with different victims overlap. It resolves once every victim is back at work.
 */
export async function storm(plan: Storm): Promise<void> {
  const { faults, random, count, share, landed, signal } = plan;
  const kinds = Object.keys(faults);
  const weights = Object.fromEntries(kinds.map((kind) => [kind, faults[kind].weight]));
  const striking = new Map<unknown, Promise<unknown>>();
  const failures: unknown[] = [];
  let total = 0;
  let moved = { at: performance.now(), left: Infinity };

  const missing = (): string[] => kinds.filter((kind) => !landed.has(kind));
  const left = (): number =>
    Math.max(0, count - total) + Math.max(0, 1 - share()) + missing().length;

  function strike(): void {
    // The rare kinds, which a short run might never draw, get their turn from half way on.
    const owed = total >= count / 2 && missing().length > 0 && random.between(0, 1) === 1;
    const kind = owed ? random.pick(missing()) : random.weighted(weights);
    const { victim, strike } = faults[kind];
    const chance = random.between(0, 1000);
    if (striking.has(victim)) return;
    const struck = strike(chance).then((hit) => {
      if (!hit) return;
      landed.set(kind, (landed.get(kind) ?? 0) + 1);
      total++;
    }, (error) => failures.push(error));
    striking.set(victim, struck.finally(() => striking.delete(victim)));
  }

  for (; left() > 0 && !signal.aborted && failures.length === 0; await sleep(GAP_MS)) {
    if (total < count * share() + 1) strike();
    if (left() < moved.left) moved = { at: performance.now(), left: left() };
    if (performance.now() - moved.at > STALL_MS) {
      failures.push(new Error(`The run has stalled. Yet to land: [${missing().join("; ")}].`));
    }
  }
  await Promise.all(striking.values());
  if (failures.length > 0 && !signal.aborted) throw failures[0];
}
