import { ok, type Result } from "neverthrow";
import { type HeldPage, pageRequest, resumeAt, sameCursor } from "../core/delivery.ts";
import type { AccessError, SourceRewound } from "../core/errors.ts";
import type { Horizon } from "../core/source.ts";
import type { SubscriptionRow } from "../core/subscription.ts";
import { readAhead } from "../postgres/read_ahead.ts";
import type { Subscriber } from "./subscriber.ts";

/** Holds the page that a subscriber is in, and reads the one after it meanwhile. */
export interface PageReader {
  /** Gives a page that the row can resume in. */
  pageFor(
    row: SubscriptionRow,
    horizon: Horizon,
  ): Promise<Result<HeldPage | "Stale", AccessError | SourceRewound>>;
  /** Lets go of both pages. */
  forget(): void;
}

/** Makes a {@link PageReader}. */
export function pageReader({ source, filter: own, plan }: Subscriber): PageReader {
  let read = readAhead(source);
  let held: HeldPage | undefined;

  function forget(): void {
    read = readAhead(source);
    held = undefined;
  }

  return {
    async pageFor(row, latest) {
      const { cursor, filter } = row;
      const last = held?.end.epoch === latest.epoch && held.filter === filter ? held : undefined;
      if (last && last.end.position > cursor.position && resumeAt(last, row) !== undefined) {
        return ok(last);
      }
      // The page that was read ahead goes to the old horizon, and is of use only straight after.
      const follows = last && sameCursor(last.end, cursor) &&
        cursor.position < last.horizon.position;
      if (!follows) forget();
      const horizon = follows ? last.horizon : latest;
      held = undefined;
      const page = await read(pageRequest(own, filter, cursor, horizon, plan));
      return page.map((found) =>
        found === "Stale" ? found : held = { ...found, after: cursor, filter, horizon }
      );
    },
    forget,
  };
}
