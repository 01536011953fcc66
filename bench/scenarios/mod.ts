import { emmettWith } from "../contenders/emmett.ts";
import type { Scenario } from "../scenario.ts";
import { catchingUp, delivering } from "../trials/consuming.ts";
import { headline } from "./headline.ts";
import { operations } from "./operations.ts";
import { scale } from "./scale.ts";

const calibration: readonly Scenario[] = (["catch-up", "bus"] as const).map((job) => ({
  name: `emmett-batch-size-${job}`,
  title: `Emmett's ${job} at each batch size`,
  contenders: Object.fromEntries([50, 100, 250, 500, 1000].map((size) => {
    const [who, log] = [emmettWith(size), { events: 10_000 }];
    return [`emmett-${size}`, job === "bus" ? delivering(who, log) : catchingUp(who, "apply", log)];
  })),
}));

/** Every scenario, by group. */
export const groups: Readonly<Record<string, readonly Scenario[]>> = {
  headline,
  scale,
  operations,
  calibration,
};

/** The scenarios that a word names: a group, a scenario, or those that start with it and a dash. */
export function scenariosNamed(word: string): readonly Scenario[] {
  if (Object.hasOwn(groups, word)) return groups[word];
  return Object.values(groups).flat().filter(({ name }) => `${name}-`.startsWith(`${word}-`));
}
