import { bare } from "../contenders/bare.ts";
import type { Contender } from "../contenders/contender.ts";
import { emmett } from "../contenders/emmett.ts";
import { tidemark } from "../contenders/tidemark.ts";
import type { Scenario, Target, Trial } from "../scenario.ts";
import { appending } from "../trials/appending.ts";
import { catchingUp, delivering } from "../trials/consuming.ts";
import { following } from "../trials/following.ts";
import { reading } from "../trials/reading.ts";

/** A scenario for all three contenders, in which Tidemark is to be `times` as good as Emmett. */
function race(
  name: string,
  title: string,
  trial: (contender: Contender) => Trial,
  goal: { times: number; ofBare?: number } & Partial<Pick<Target, "figure" | "inverse">>,
): Scenario {
  const { figure = "events/s", inverse } = goal;
  const common = { figure, inverse, contender: "tidemark" };
  return {
    name,
    title,
    contenders: { tidemark: trial(tidemark), emmett: trial(emmett), bare: trial(bare) },
    targets: [
      { ...common, rival: "emmett", atLeast: goal.times },
      { ...common, rival: "bare", atLeast: goal.ofBare },
    ],
  };
}

export const headline: readonly Scenario[] = [
  race("append-one", "Append, one caller", (who) => appending(who), { times: 2 }),
  race(
    "append-callers",
    "Append, 32 callers in one process",
    (who) => appending(who, { callers: 32 }),
    { times: 10 },
  ),
  race(
    "append-clients",
    "Append, 32 separate clients",
    (who) => appending(who, { callers: 32, separate: true }),
    { times: 1.5 },
  ),
  race(
    "append-batch",
    "Append, 100 events a call",
    (who) => appending(who, { eventsPerCall: 100 }),
    { times: 3 },
  ),
  race(
    "catch-up-apply",
    "Catch-up, one awaited upsert",
    (who) => catchingUp(who, "apply", { events: 20_000 }),
    { times: 4, ofBare: 0.9 },
  ),
  race(
    "catch-up-statements",
    "Catch-up, statements",
    (who) => catchingUp(who, "statements", { events: 40_000 }),
    { times: 20 },
  ),
  race(
    "catch-up-fold",
    "Catch-up, fold",
    (who) => catchingUp(who, "fold", { events: 100_000 }),
    { times: 60 },
  ),
  race("latency", "Append to applied, at 50 events/s", following, {
    times: 100,
    figure: "median ms",
    inverse: true,
  }),
  race("bus", "Bus backlog, empty handler", (who) => delivering(who, { events: 30_000 }), {
    times: 10,
  }),
  race(
    "read-short",
    "Read a stream of 10 events",
    (who) => reading(who, { streams: 1000, length: 10 }),
    { times: 2, figure: "reads/s" },
  ),
  race(
    "read-long",
    "Read a stream of 10,000 events",
    (who) => reading(who, { streams: 3, length: 10_000 }),
    { times: 2, figure: "reads/s" },
  ),
];
