import postgres from "postgres";
import type { Trial } from "../scenario.ts";

/** The same trial while a snapshot stays open, as a dump's does, so no dead row can be removed. */
export function withOldSnapshot(trial: Trial): Trial {
  return async (bench) => {
    const round = await trial(bench);
    const holder = await postgres(bench.url, { max: 1 }).reserve();
    await holder`begin isolation level repeatable read`;
    await holder`select 1`;
    return round;
  };
}
