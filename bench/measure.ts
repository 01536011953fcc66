import process from "node:process";
import type { Bench, Figures } from "./scenario.ts";

/** Runs `work`, which gives how many units it did. Gives their rate, and their round trips. */
export async function rate(
  bench: Bench,
  unit: string,
  work: () => Promise<number>,
): Promise<Figures> {
  const before = await bench.roundTrips();
  const { value: count, ms } = await timed(work);
  const figures = { [`${unit}/s`]: count / ms * 1000 };
  if (before === undefined) return figures;
  const trips = (await bench.roundTrips())! - before;
  return { ...figures, "round trips": trips, [`round trips/1,000 ${unit}`]: trips / count * 1000 };
}

/** Gives what `work` gave, and how long it took. */
export async function timed<Value>(
  work: () => PromiseLike<Value>,
): Promise<{ value: Value; ms: number }> {
  const started = performance.now();
  const value = await work();
  return { value, ms: performance.now() - started };
}

/** Gives a test of whether a timed loop should go on. */
export function timeBox(bench: Bench, ms: number): () => boolean {
  const deadline = performance.now() + bench.scaled(ms);
  return () => performance.now() < deadline;
}

/** Adds this process's largest resident size during `work` to its figures. */
export async function withPeakMemory(work: () => Promise<Figures>): Promise<Figures> {
  let peak = 0;
  const sample = (): number => peak = Math.max(peak, process.memoryUsage().rss);
  const timer = setInterval(sample, 50);
  const figures = await work().finally(() => clearInterval(timer));
  return { ...figures, "peak MB": sample() / 1e6 };
}

/** Repeats `step` while `work` runs. Gives what `work` gave, and the longest step. */
export async function longestStepDuring<Value>(
  step: () => PromiseLike<unknown>,
  work: () => Promise<Value>,
): Promise<{ value: Value; longestMs: number }> {
  let working = true;
  let longestMs = 0;
  const repeat = async (): Promise<void> => {
    while (working) {
      longestMs = Math.max(longestMs, (await timed(step)).ms);
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
  };
  await step();
  const [value] = await Promise.all([work().finally(() => working = false), repeat()]);
  return { value, longestMs };
}

/** The value below which this share of the values lie, interpolated. */
export function quantile(values: readonly number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (sorted.length - 1) * share;
  const [below, above] = [sorted[Math.floor(at)], sorted[Math.ceil(at)]];
  return below + (above - below) * (at % 1);
}
