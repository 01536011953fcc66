import process from "node:process";
import { err, ok, type Result, safeTry } from "neverthrow";
import { quote } from "../../core/describe.ts";
import { projectorStatuses } from "../../core/status.ts";
import { laneRecords } from "../../operations/lane_records.ts";
import { readStatus } from "../../operations/read_status.ts";
import { sleep, unlessAborted } from "../../postgres/alarm.ts";
import type { Destination } from "../../projection/destination.ts";
import { jsonLine } from "../event_line.ts";
import type { Failure, Running } from "../failure.ts";
import { duration } from "../format.ts";
import { isAbsent, type Session } from "../session.ts";
import { countSkipped } from "../skipped_events.ts";
import { type Report, statusLines } from "../status_lines.ts";
import { stopSignal } from "../stop_signal.ts";
import { isLive, paint, print, warn } from "../terminal.ts";
import { type Reading, trends } from "../trends.ts";

interface StatusOptions {
  readonly json?: boolean;
  readonly watch?: boolean;
  readonly interval: number;
  readonly maxLag?: number;
}

type Look = () => Promise<Result<Report, Failure>>;

const SCREEN = { enter: "\x1b[?1049h", clear: "\x1b[H\x1b[J", leave: "\x1b[?1049l" };

/** Prints the state of the store and its consumers, once or until it is stopped. */
export function status(session: Session, options: StatusOptions): Running {
  return safeTry(async function* () {
    const { maxLag: maxLagSeconds, json, watch: watched } = options;
    const [store, found] = await Promise.all([session.store(), session.destination()]);
    // Either half may live elsewhere. One that was named, or that a health check needs, must be here.
    const destination = isAbsent(found) && !session.namesDestination ? undefined : yield* found;
    let look: Look;
    if (isAbsent(store) && destination !== undefined && maxLagSeconds === undefined) {
      look = () => readDestination(destination);
    } else {
      const given = { store: yield* store, destination, maxLagSeconds };
      look = () => readStatus(given);
    }
    const show = (report: Report): string[] =>
      json ? [jsonLine(report)] : statusLines(report, destination !== undefined, watched);
    if (watched) return await watch(look, show, options);

    const report = yield* await look();
    await print(show(report));
    if (maxLagSeconds === undefined || report.healthy) return ok();
    const names = [...report.projectors, ...report.subscriptions]
      .flatMap(({ name, healthy }) => healthy ? [] : quote(name));
    const message = `Failing, or more than ${duration(maxLagSeconds)} behind: ${names.join(", ")}.`;
    return err({ kind: "Unhealthy", message });
  });
}

async function watch(
  look: Look,
  show: (report: Report) => string[],
  { json, interval }: StatusOptions,
): Promise<Result<void, Failure>> {
  const signal = stopSignal({ quiet: true });
  const redraws = !json && isLive(process.stdout);
  const trendOf = trends();
  const trended = <Each extends Reading>(key: string, each: Each): Each => ({
    ...each,
    ...trendOf(key, each),
  });
  const withTrends = (report: Report): Report => ({
    ...report,
    projectors: report.projectors.map((each) => ({
      ...trended(`projector ${each.name}`, each),
      rebuild: each.rebuild && trended(`rebuild ${each.name}`, each.rebuild),
    })),
    subscriptions: report.subscriptions.map((each) => trended(`subscription ${each.name}`, each)),
  });

  function draw(lines: string[]): Promise<boolean> {
    if (json) return print(lines);
    const time = new Date().toISOString().replace(/\.\d+/, "");
    if (!redraws) return print([time, ...lines, ""]);
    const title = paint(`${time}, every ${duration(interval)}. Ctrl-C ends it.`, "dim");
    const room = Math.max(1, (process.stdout.rows || Infinity) - 3);
    const rest = lines.length > room ? [`and ${lines.length - room} more lines`] : [];
    return print([SCREEN.clear + title, ...lines.slice(0, room), ...rest]);
  }

  if (redraws) process.stdout.write(SCREEN.enter);
  try {
    while (!signal.aborted) {
      const report = await unlessAborted(look(), signal);
      if (report === undefined) break;
      if (report.isOk()) {
        if (!await draw(show(withTrends(report.value)))) break;
      } else if (!("transient" in report.error && report.error.transient)) return err(report.error);
      else if (redraws) await draw([paint(report.error.message, "red")]);
      else warn(report.error.message);
      await sleep(interval * 1000, signal);
    }
    return ok();
  } finally {
    if (redraws) process.stdout.write(SCREEN.leave);
  }
}

async function readDestination(destination: Destination): ReturnType<Look> {
  return await safeTry(async function* () {
    const { records } = yield* await laneRecords(destination);
    const noStore = { storeId: "", measures: new Map(), maxLagSeconds: 0 };
    const projectors = projectorStatuses(records, yield* await countSkipped(destination), noStore);
    const healthy = projectors.every(({ healthy }) => healthy);
    return ok({ healthy, head: null, horizon: null, blocker: null, projectors, subscriptions: [] });
  });
}
