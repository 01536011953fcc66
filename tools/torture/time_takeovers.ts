import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../until.ts";
import type { Crew } from "./crew.ts";
import { models } from "./models.ts";
import type { Takeovers } from "./takeovers.ts";

/**
 * Kills one leader and freezes another, at Tidemark's default settings, and waits for their
 * standbys. The two run different projectors, so neither disturbs the other, and one wait serves.
 */
export async function timeTakeovers(
  crew: Crew,
  clock: Takeovers,
  round: number,
  signal: AbortSignal,
): Promise<void> {
  const wait = (condition: () => boolean, what: string): Promise<unknown> =>
    until(() => (signal.throwIfAborted(), condition()), what);
  const [first, second] = round % 2 ? ["node", "deno"] as const : ["deno", "node"] as const;
  const [killed, frozen] = await Promise.all([true, false].map(async (half) => {
    const own = models.filter(({ rebuilt }) => rebuilt === (round % 2 ? half : !half));
    const orders = () => ({ timeoutMs: undefined, models: own.map(({ name }) => name) });
    const leader = await crew.hire("runner", first, orders);
    const lanes = own.reduce((sum, { lanes }) => sum + lanes, 0);
    await wait(() => clock.leads(leader.name) === lanes, "a runner to lead");
    return { leader, standby: await crew.hire("runner", second, orders) };
  }));
  // The standbys settle into their waiting, so that start-up is no part of the times.
  await sleep(2000);
  clock.struck(killed.leader.name, "killed");
  clock.struck(frozen.leader.name, "frozen");
  frozen.leader.signal("SIGSTOP");
  await killed.leader.kill();
  await wait(() => clock.waiting === 0, "the standbys to take over");
  frozen.leader.signal("SIGCONT");
  await sleep(500);
  await Promise.all([frozen.leader, frozen.standby, killed.standby].map((each) => each.stop()));
}
