import { err, ok, safeTry } from "neverthrow";
import { quote } from "../../core/describe.ts";
import { configuration } from "../../core/errors.ts";
import { type LetterRow, storedEventOf } from "../../operations/dead_letters.ts";
import { confirm, type ConfirmOptions } from "../confirm.ts";
import { eventJson, eventLine, jsonLine } from "../event_line.ts";
import type { Failure, Running } from "../failure.ts";
import { several } from "../format.ts";
import { loadProjectors } from "../load_projectors.ts";
import type { Session } from "../session.ts";
import { countSkipped, readSkipped } from "../skipped_events.ts";
import { stopSignal } from "../stop_signal.ts";
import { paint, print, tell } from "../terminal.ts";

/** Prints the skipped events of one projector, or of all. */
export function list(
  session: Session,
  only: string | undefined,
  { json }: { readonly json?: boolean },
): Running {
  return safeTry(async function* () {
    const destination = yield* await session.destination();
    const counts = [...yield* await countSkipped(destination)]
      .filter(([name]) => name === (only ?? name));
    if (counts.length === 0 && !json) {
      await tell(`No skipped events${only === undefined ? "" : ` for projector ${quote(only)}`}.`);
    }
    for (const [name, events] of counts) {
      if (!json) await print([paint(`${name}: ${several(events, "skipped event")}`, "bold")]);
      for (let after = 0;;) {
        const rows = yield* await readSkipped(destination, name, after);
        if (rows.length === 0) break;
        const lines = rows.flatMap((row) => json ? letterJson(name, row) : letterLines(row));
        if (!await print(lines)) return ok();
        after = Number(rows[rows.length - 1].position);
      }
    }
    return ok();
  });
}

/** Applies a projector's skipped events again: those at `positions`, or else all. */
export function redrive(
  session: Session,
  module: string,
  name: string,
  positions: number[],
): Running {
  return safeTry(async function* () {
    const { projectors: [projector], client } = yield* await loadProjectors(module, [name]);
    const destination = yield* await session.destination({ client });
    const signal = stopSignal();
    const which = positions.length === 0 ? "all" : positions;
    const { redriven, failed } = yield* await destination
      .redriveDeadLetters(projector, which, { signal });
    if (which !== "all" && redriven + failed === 0 && !signal.aborted) return err(notSkipped(name));
    await tell(`${name}: redrove ${several(redriven, "event")}.`);
    if (failed === 0) return ok(signal.reason);
    const message = `${several(failed, "event")} failed again. "tidemark skipped list" says why.`;
    return err({ kind: "Application", message });
  });
}

/** Deletes a projector's skipped events. */
export function discard(
  session: Session,
  name: string,
  positions: number[],
  options: ConfirmOptions & { readonly all?: boolean },
): Running {
  return safeTry(async function* () {
    if (positions.length > 0 === Boolean(options.all)) {
      return err(configuration("Give the positions of the events to discard, or else --all."));
    }
    const which = options.all ? "all" : positions;
    const destination = yield* await session.destination();
    const events = (yield* await countSkipped(destination, which)).get(name) ?? 0;
    if (events === 0 && which !== "all") return err(notSkipped(name));
    const effect =
      `This deletes ${several(events, "skipped event")} of projector ${quote(name)}. ` +
      "Only a replay or a rebuild can apply a discarded event.";
    if (events > 0) yield* await confirm([effect], options);
    const gone = events === 0 ? 0 : yield* await destination.discardDeadLetters(name, which);
    await tell(`${name}: discarded ${several(gone, "skipped event")}.`);
    return ok();
  });
}

function notSkipped(name: string): Failure {
  const message = `Projector ${quote(name)} has no skipped event at any of those positions.`;
  return { kind: "NotFound", message };
}

function letterLines(row: LetterRow): string[] {
  const why = `After ${several(Number(row.attempts), "attempt")}: ${row.error}`;
  return [eventLine(storedEventOf(row), false), `         ${paint(why, "red")}`];
}

function letterJson(projector: string, row: LetterRow): string {
  const skippedAt = new Date(Number(row.skipped_ms));
  const facts = jsonLine({
    projector,
    error: row.error,
    attempts: Number(row.attempts),
    skippedAt,
  });
  return `${facts.slice(0, -1)},"event":${eventJson(storedEventOf(row))}}`;
}
