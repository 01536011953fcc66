import { tidemark } from "../contenders/tidemark.ts";
import type { Scenario } from "../scenario.ts";
import { backfilling, catchingUpAdopted, inserting } from "../trials/adopting.ts";
import { catchingUp } from "../trials/consuming.ts";
import { foreignTables } from "../trials/foreign_tables.ts";
import { lanes } from "../trials/lanes.ts";
import { rebuilding } from "../trials/rebuilding.ts";
import { status } from "../trials/status.ts";

export const operations: readonly Scenario[] = [
  {
    name: "lanes",
    title: "Lanes, with a 2 ms wait in apply",
    contenders: { "8-lanes": lanes(8), "1-lane": lanes(1) },
    targets: [{ figure: "events/s", contender: "8-lanes", rival: "1-lane", atLeast: 6 }],
  },
  ...([["apply", 15_000], ["statements", 40_000], ["fold", 150_000]] as const).map((
    [kind, events],
  ) => ({
    name: `rebuild-${kind}`,
    title: `Rebuild against plain catch-up: ${kind}`,
    contenders: {
      rebuild: rebuilding(kind, events, "rebuild"),
      plain: rebuilding(kind, events, "plain"),
    },
    targets: [
      { figure: "events/s", contender: "rebuild", rival: "plain", atLeast: 0.8 },
      { figure: "longest read ms", contender: "rebuild", under: 100 },
    ],
  })),
  ...Object.entries(foreignTables).flatMap(([layout, table]): Scenario[] => [
    {
      name: `adopt-backfill-${layout}`,
      title: `Adopt ${layout}: backfill beside a writer`,
      contenders: {
        tidemark: backfilling(table, 200_000, "adopt"),
        bare: backfilling(table, 200_000, "bare"),
      },
      targets: [
        { figure: "rows/s", contender: "tidemark", rival: "bare", atLeast: 0.5, enough: 100_000 },
        { figure: "longest insert ms", contender: "tidemark", under: 1000 },
      ],
    },
    {
      name: `adopt-insert-${layout}`,
      title: `Adopt ${layout}: the cost to an insert`,
      contenders: { adopted: inserting(table, "adopted"), plain: inserting(table, "plain") },
      targets: ["µs/insert, 1 writer", "inserts/s, 8 writers"].map((figure) => ({
        figure,
        contender: "adopted",
        rival: "plain",
      })),
    },
    {
      name: `adopt-catch-up-${layout}`,
      title: `Adopt ${layout}: fold, against the native store`,
      contenders: {
        adopted: catchingUpAdopted(table, 100_000),
        native: catchingUp(tidemark, "fold", { events: 100_000 }),
      },
      targets: [{ figure: "events/s", contender: "adopted", rival: "native", atLeast: 0.7 }],
    },
  ]),
  {
    name: "status",
    title: "Status of ten consumers behind 5,000,000 events",
    contenders: { tidemark: status(5_000_000) },
    targets: [{ figure: "command ms", contender: "tidemark", under: 500 }],
  },
];
