import { bare } from "../contenders/bare.ts";
import type { Contender, Kind } from "../contenders/contender.ts";
import { tidemark } from "../contenders/tidemark.ts";
import { withPeakMemory } from "../measure.ts";
import type { Scenario, Target, Trial } from "../scenario.ts";
import { appending } from "../trials/appending.ts";
import { catchingUp, delivering } from "../trials/consuming.ts";
import { crowd } from "../trials/crowd.ts";
import { following } from "../trials/following.ts";
import { longLog } from "../trials/long_log.ts";
import { reading } from "../trials/reading.ts";
import { skipping } from "../trials/skipping.ts";
import { withOldSnapshot } from "../trials/with_old_snapshot.ts";
import type { Log } from "../workload.ts";

const MEMORY_MB = 256;

/** Each kind of projector on a log, whose length is the fold's and is cut for the slower kinds. */
function eachKind(shape: Partial<Log> & { events: number }): Record<Kind, Trial> {
  const of = (kind: Kind, share: number): Trial =>
    catchingUp(tidemark, kind, { ...shape, events: shape.events * share });
  return { apply: of("apply", 0.1), statements: of("statements", 0.25), fold: of("fold", 1) };
}

function watchingMemory(trial: Trial): Trial {
  return async (bench) => {
    const round = await trial(bench);
    return (which) => withPeakMemory(() => round(which));
  };
}

function besideBare(
  name: string,
  title: string,
  trial: (contender: Contender) => Trial,
  figure = "events/s",
): Scenario {
  return {
    name,
    title,
    contenders: { tidemark: trial(tidemark), bare: trial(bare) },
    targets: [{ figure, contender: "tidemark", rival: "bare" }],
  };
}

function oldSnapshot(name: string, job: string, trial: Trial): Scenario {
  return {
    name: `snapshot-${name}`,
    title: `An old snapshot held open: ${job}`,
    contenders: { held: withOldSnapshot(trial), none: trial },
    targets: [{ figure: "events/s", contender: "held", rival: "none" }],
  };
}

function distant(name: string, job: string, trial: Trial): Scenario {
  const title = `A 2 ms round trip: ${job}`;
  return { name: `distant-${name}`, title, latencyMs: 2, contenders: { tidemark: trial } };
}

const steadyRates: Target[] = ["catch-up events/s", "appends/s, 1 caller", "appends/s, 32 callers"]
  .flatMap((figure) =>
    ["1m", "5m"].map((contender) => ({ figure, contender, rival: "100k", atLeast: 0.8 }))
  );

export const scale: readonly Scenario[] = [
  {
    name: "log-size",
    title: "Logs of 1,000 to 5,000,000 events",
    contenders: {
      "1k": longLog(1000),
      "100k": longLog(100_000),
      "1m": longLog(1_000_000),
      "5m": longLog(5_000_000),
    },
    once: ["1m", "5m"],
    targets: [
      ...steadyRates,
      ...["1m", "5m"].map((contender) => ({ figure: "peak MB", contender, under: MEMORY_MB })),
    ],
  },
  ...[
    { name: "small", size: "100-byte", bytes: 100, events: 50_000 },
    { name: "large", size: "100 KB", bytes: 100_000, events: 1000 },
  ].flatMap(({ name, size, bytes, events }) => [
    besideBare(
      `payload-${name}-append`,
      `${size} payloads: append`,
      (who) => appending(who, { bytes, ms: 400 }),
    ),
    besideBare(
      `payload-${name}-fold`,
      `${size} payloads: fold`,
      (who) => watchingMemory(catchingUp(who, "fold", { bytes, events })),
    ),
  ]),
  { name: "hot-row", title: "One hot row", contenders: eachKind({ events: 40_000, keys: 1 }) },
  {
    name: "many-keys",
    title: "A million keys",
    contenders: {
      fold: watchingMemory(catchingUp(tidemark, "fold", { events: 1_000_000, keys: 1_000_000 })),
    },
    once: ["fold"],
    targets: [{ figure: "peak MB", contender: "fold", under: MEMORY_MB }],
  },
  besideBare(
    "long-stream",
    "Read one stream of 100,000 events",
    (who) => watchingMemory(reading(who, { streams: 1, length: 100_000 })),
    "reads/s",
  ),
  {
    name: "sparse",
    title: "A selection of one event in 10,000 (events passed)",
    contenders: {
      projector: catchingUp(tidemark, "apply", { events: 200_000, selectedEvery: 10_000 }),
      bus: delivering(tidemark, { events: 200_000, selectedEvery: 10_000 }),
    },
  },
  ...(["throw", "sql"] as const).map((failure) => ({
    name: `skip-${failure}`,
    title: `One event in ten skipped, after ${failure === "sql" ? "an SQL error" : "a throw"}`,
    contenders: {
      apply: skipping("apply", failure),
      statements: skipping("statements", failure),
      fold: skipping("fold", failure),
    },
  })),
  // Apart, because one crowd's polls would count against the other.
  ...[{ projectors: 50, subscribers: 0 }, { projectors: 0, subscribers: 50 }].map((size) => {
    const kind = size.projectors > 0 ? "projectors" : "subscribers";
    const title = `50 ${kind}, live at 10 events/s and idle`;
    return { name: `crowd-${kind}`, title, contenders: { tidemark: crowd(size) } };
  }),
  oldSnapshot("append", "append to one stream", appending(tidemark, { streams: 1, ms: 1000 })),
  oldSnapshot("apply", "catch-up", catchingUp(tidemark, "apply", { events: 5000 })),
  oldSnapshot("bus", "bus backlog", delivering(tidemark, { events: 20_000 })),
  distant("append-one", "append, one caller", appending(tidemark, { ms: 300 })),
  distant("append-callers", "append, 32 callers", appending(tidemark, { callers: 32, ms: 300 })),
  distant("read", "read 10 events", reading(tidemark, { streams: 100, length: 10 })),
  distant("apply", "catch-up, apply", catchingUp(tidemark, "apply", { events: 300 })),
  distant(
    "statements",
    "catch-up, statements",
    catchingUp(tidemark, "statements", { events: 10_000 }),
  ),
  distant("fold", "catch-up, fold", catchingUp(tidemark, "fold", { events: 30_000 })),
  distant("bus", "bus backlog", delivering(tidemark, { events: 5000 })),
  distant("latency", "append to applied", following(tidemark)),
];
