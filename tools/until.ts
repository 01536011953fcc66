import { setTimeout as sleep } from "node:timers/promises";

/**
 * Polls until `condition` gives something truthy, and gives that. An empty array, such as a query
 * with no rows, counts as false. The bound only turns a hang into a failure, so it is generous.
 */
export async function until<T>(
  condition: () => T | PromiseLike<T>,
  what: string = String(condition),
  timeoutMs = 60_000,
): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeoutMs;
  for (let pause = 2;; pause = Math.min(pause * 2, 50)) {
    const value = await condition();
    if (value && !(Array.isArray(value) && value.length === 0)) return value;
    if (performance.now() > deadline) throw new Error(`Waited ${timeoutMs} ms in vain for ${what}`);
    await sleep(pause);
  }
}
