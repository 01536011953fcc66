import type { Scenario } from "../scenario.ts";
import { lanes } from "../trials/lanes.ts";

export const operations: readonly Scenario[] = [
  {
    name: "lanes",
    title: "Lanes, with a 2 ms wait in apply",
    contenders: { "8-lanes": lanes(8), "1-lane": lanes(1) },
    targets: [{ figure: "events/s", contender: "8-lanes", rival: "1-lane", atLeast: 6 }],
  },
];
