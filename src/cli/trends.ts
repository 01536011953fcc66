import type { Lag } from "../core/status.ts";

/** Where a consumer is. */
export interface Reading {
  readonly position: number;
  readonly lag: Lag | null;
}

/** How a consumer has moved over the last few looks. */
export interface Trend {
  /** Positions passed each second. */
  readonly rate: number;
  /** Which way its lag has gone, or `null` when that is unknown. */
  readonly trend: "rising" | "falling" | "steady" | null;
}

/** Notes a consumer's reading, and gives its trend once there is an earlier one. */
export type Trends = (key: string, reading: Reading) => Trend | undefined;

const LOOKS = 3;

/** Makes {@link Trends} on a clock of milliseconds. */
export function trends(now: () => number = () => performance.now()): Trends {
  const seen = new Map<string, (Reading & { readonly at: number })[]>();
  return (key, { position, lag }) => {
    const at = now();
    const kept = seen.get(key) ?? [];
    // After a reset or a move back, the earlier looks say nothing.
    const earlier = kept.some((each) => each.position > position) ? [] : kept;
    seen.set(key, [...earlier, { position, lag, at }].slice(-LOOKS));
    const [first] = earlier;
    if (first === undefined) return undefined;
    const rate = (position - first.position) / (at - first.at) * 1000;
    if (lag === null || first.lag === null) return { rate, trend: null };
    const change = lag.events - first.lag.events;
    return { rate, trend: change > 0 ? "rising" : change < 0 ? "falling" : "steady" };
  };
}
