import { quote } from "../core/describe.ts";
import type { Blocker } from "../core/source.ts";
import type { ProjectorStatus, Status, SubscriptionStatus } from "../core/status.ts";
import { count, duration, several } from "./format.ts";
import { type Column, table } from "./table.ts";
import { paint } from "./terminal.ts";
import type { Reading, Trend } from "./trends.ts";

/** A consumer, with its trend while it is watched. */
export type Watched<Consumer> = Consumer & Partial<Trend>;

/** What `status` shows. Without a store, there is no head or horizon. */
export interface Report extends Pick<Status, "healthy" | "blocker"> {
  readonly head: number | null;
  readonly horizon: number | null;
  readonly projectors: readonly Watched<ProjectorStatus>[];
  readonly subscriptions: readonly Watched<SubscriptionStatus>[];
}

type Row = Watched<Reading & { name: string; state: string; healthy: boolean }>;

const COLUMNS: Column[] = ["STATE", { number: "POSITION" }, { number: "LAG" }, { number: "AGE" }];
const WATCH_COLUMNS: Column[] = [{ number: "RATE" }, "TREND"];

/** A report for people. `hasDestination` is whether projectors could be looked for. */
export function statusLines(report: Report, hasDestination: boolean, watched = false): string[] {
  const { head, horizon, blocker } = report;
  const projectors = hasDestination ? projectorLines(report.projectors, watched) : [
    "No destination tables here. Projectors that write elsewhere need --destination-url.",
  ];
  if (head === null) {
    return ["No store here, so lag is unknown. Name it with --url.", "", ...projectors];
  }
  return [
    head === 0 ? "The store is empty." : `The last event is at position ${head}.`,
    ...blocker !== null && horizon !== head ? [paint(heldLine(horizon, blocker), "yellow")] : [],
    "",
    ...projectors,
    "",
    ...subscriptionLines(report.subscriptions, watched),
  ];
}

/** A table of subscriptions, and a line for each failure. */
export function subscriptionLines(all: Report["subscriptions"], watched = false): string[] {
  if (all.length === 0) return ["No subscriptions."];
  const notes = all.flatMap(({ name, failure }) =>
    failure === null
      ? []
      : paint(`${name}: after ${several(failure.attempts, "attempt")}: ${failure.message}`, "red")
  );
  return [...consumerTable("SUBSCRIPTION", all, watched), ...notes];
}

function projectorLines(all: Report["projectors"], watched: boolean): string[] {
  if (all.length === 0) return ["No projectors."];
  const rows = all.flatMap((projector): Row[] => {
    const { rebuild, lanes } = projector;
    const parts = [
      ...lanes.length > 1 ? lanes.map((lane) => ({ ...lane, name: `  lane ${lane.lane}` })) : [],
      ...rebuild === null ? [] : [{ ...rebuild, name: "  rebuild" }],
    ];
    return [projector, ...parts.map((part) => ({ ...part, healthy: part.halt === null }))];
  });
  const notes = all.flatMap(({ name, halt, rebuild, deadLetters }) => [
    halt && paint(`${name}: ${halt.message}`, "red"),
    rebuild?.halt && paint(`${name}, rebuild: ${rebuild.halt.message}`, "red"),
    deadLetters > 0 &&
    paint(
      `${name}: ${several(deadLetters, "skipped event")}. See "tidemark skipped list".`,
      "yellow",
    ),
  ]);
  return [
    ...consumerTable("PROJECTOR", rows, watched),
    ...notes.filter((note) => !!note) as string[],
  ];
}

function consumerTable(title: string, rows: readonly Row[], watched: boolean): string[] {
  return table(
    [title, ...COLUMNS, ...watched ? WATCH_COLUMNS : []],
    rows.map(({ name, state, healthy, position, lag, rate, trend }) => [
      paint(name),
      paint(state, !healthy ? "red" : /^(Leading|CaughtUp)$/.test(state) ? "green" : "yellow"),
      String(position),
      lag === null ? "?" : count(lag.events),
      lag === null ? "?" : lag.events === 0 ? "-" : duration(lag.seconds),
      ...watched
        ? [
          rate === undefined ? "-" : `${count(rate)}/s`,
          paint(trend ?? "-", trend === "rising" ? "yellow" : undefined),
        ]
        : [],
    ]),
  );
}

function heldLine(horizon: number | null, { pid, name, ageMs }: Blocker): string {
  const facts = [
    pid === null ? "prepared" : `pid ${pid}`,
    name !== null && quote(name),
    ageMs !== null && `for ${duration(ageMs / 1000)}`,
  ];
  return `An open append (${facts.filter(Boolean).join(", ")}) holds delivery at ${horizon}.`;
}
