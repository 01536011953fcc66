import process from "node:process";
import { SingleBar } from "cli-progress";
import { printable } from "../core/describe.ts";
import type { Notice, Observer } from "../core/observer.ts";
import { count, duration } from "./format.ts";
import { isLive, warn } from "./terminal.ts";

/** The way that a batch run has to go. */
export interface Course {
  readonly name: string;
  /** Where each of its lanes starts. */
  readonly lanes: readonly number[];
  /** The last position in the store. */
  readonly head: number;
}

/** How far a batch run has got. */
export interface Advance {
  readonly fraction: number;
  readonly events: number;
  readonly seconds: number;
}

const SAVE_CURSOR = "\x1b7";
const BAR_WIDTH = 20;
const NAME_WIDTH = 20;
const PLAIN_EVERY_MS = 10_000;
const REPEAT_AFTER_MS = 10_000;

/** Says how far a run is, how fast it goes and how long it has left. */
export function advanceText({ fraction, events, seconds }: Advance): string {
  const percent = `${Math.floor(fraction * 100)}%`.padStart(4);
  if (fraction === 0 || seconds === 0) return percent;
  const left = Math.ceil(seconds * (1 - fraction) / fraction);
  return `${percent}  ${count(events / seconds)} events/s  ${duration(left)} left`;
}

/** Runs `work` under a progress bar on standard error or, with no terminal, a line now and then. */
export async function withProgress<Value>(
  { name, head, lanes: starts }: Course,
  work: (observer: Observer) => Promise<Value>,
): Promise<Value> {
  const lanes = [...starts];
  const began = performance.now();
  const report = retryReporter();
  let start = Math.min(...starts);
  let events = 0;

  function advance(): Advance {
    const position = lanes.reduce((sum, each) => sum + each) / lanes.length;
    const fraction = head > start ? Math.min(1, (position - start) / (head - start)) : 0;
    return { fraction, events, seconds: (performance.now() - began) / 1000 };
  }

  function barLine(): string {
    const now = advance();
    const filled = "█".repeat(Math.floor(now.fraction * BAR_WIDTH)).padEnd(BAR_WIDTH, "░");
    const label = printable(name.length > NAME_WIDTH ? `${name.slice(0, NAME_WIDTH - 1)}…` : name);
    return `${label} ${filled} ${advanceText(now)}`;
  }

  function notify(notice: Notice): void {
    report(notice);
    if (notice.kind !== "Progressed") return;
    lanes[notice.consumer.lane] = notice.position;
    // A rebuild under a changed definition starts again, below its stored position.
    if (notice.position < start) start = 0;
    events += notice.events;
  }

  const bar = isLive(process.stderr)
    ? new SingleBar({
      format: barLine,
      clearOnComplete: true,
      linewrap: true,
      fps: 5,
      forceRedraw: true,
    })
    : undefined;
  bar?.start(1, 0);
  const plain = setInterval(
    () => bar ?? warn(`${name}: ${advanceText(advance()).trim()}`),
    PLAIN_EVERY_MS,
  );
  try {
    return await work({ notify });
  } finally {
    clearInterval(plain);
    // The bar ends by going back to the saved cursor, which is above any line printed since.
    if (bar !== undefined) process.stderr.write(SAVE_CURSOR);
    bar?.stop();
  }
}

/** Gives a listener that reports what is being retried, without repeating itself at once. */
export function retryReporter(): (notice: Notice) => void {
  const reported = new Map<string, number>();
  return (notice) => {
    if (notice.kind !== "Retrying") return;
    const { consumer: { name }, error } = notice;
    const key = `${error.kind} ${name}`;
    if (performance.now() - (reported.get(key) ?? -Infinity) < REPEAT_AFTER_MS) return;
    reported.set(key, performance.now());
    warn(`${name} will try again: ${error.message}`);
  };
}
