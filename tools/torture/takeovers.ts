import type { Report } from "./protocol.ts";
import { models } from "./models.ts";

/** Times how long the lanes of a killed or frozen runner go without a leader. */
export interface Takeovers {
  hear(report: Report, worker: string): void;
  /** How many lanes a worker leads. */
  leads(worker: string): number;
  /** Starts the clock on each lane that a worker leads. */
  struck(worker: string, how: "killed" | "frozen"): void;
  /** Stops it on those that nobody has taken from a worker that runs again. */
  thawed(worker: string): void;
  /** How many clocks are running. */
  readonly waiting: number;
  /** Milliseconds, by fault and kind of leadership. */
  readonly times: ReadonlyMap<string, number[]>;
}

/** Makes a {@link Takeovers}. */
export function takeovers(): Takeovers {
  const lanes = new Map<string, { worker: string; leadership: string }>();
  const clocks = new Map<string, { worker: string; label: string; since: number }>();
  const times = new Map<string, number[]>();
  return {
    hear(report, worker) {
      if (report.kind !== "Leads" && report.kind !== "Left") return;
      const lane = `${report.model}/${report.lane}`;
      if (report.kind === "Left") {
        if (lanes.get(lane)?.worker === worker) lanes.delete(lane);
        return;
      }
      const clock = clocks.get(lane);
      if (clock?.worker === worker) return;
      const { leadership } = models.find(({ name }) => name === report.model)!;
      lanes.set(lane, { worker, leadership });
      if (clock === undefined) return;
      clocks.delete(lane);
      times.set(clock.label, [...times.get(clock.label) ?? [], performance.now() - clock.since]);
    },
    leads: (worker) => [...lanes.values()].filter((lane) => lane.worker === worker).length,
    struck(worker, how) {
      for (const [lane, leader] of lanes) {
        const label = `${how}, ${leader.leadership}`;
        if (leader.worker === worker) clocks.set(lane, { worker, label, since: performance.now() });
      }
    },
    thawed: (worker) =>
      clocks.forEach((clock, lane) => clock.worker === worker && clocks.delete(lane)),
    get waiting() {
      return clocks.size;
    },
    times,
  };
}
