import { err, ok, safeTry } from "neverthrow";
import { check } from "../../core/checks.ts";
import { quote } from "../../core/describe.ts";
import { filterProblem, matcher } from "../../core/selection.ts";
import { PAGE_BYTES } from "../../core/source.ts";
import { ask } from "../../postgres/ask.ts";
import { identifier, query } from "../../postgres/query.ts";
import { eventIn, type EventRow } from "../../store/sql_values.ts";
import { eventLine } from "../event_line.ts";
import type { Running } from "../failure.ts";
import type { Session } from "../session.ts";
import { print } from "../terminal.ts";

interface ReadOptions {
  readonly from?: number;
  readonly limit?: number;
  readonly backwards?: boolean;
  readonly type?: string[];
  readonly json?: boolean;
}

const PAGE_EVENTS = 1000;
const MAX = Number.MAX_SAFE_INTEGER;

/** Prints a stream a page at a time. `iterateStream` would parse the payloads, and lose digits. */
export function read(session: Session, stream: string, options: ReadOptions): Running {
  return safeTry(async function* () {
    const { backwards = false, type: types } = options;
    yield* check(filterProblem({ types }));
    const store = yield* await session.store();
    const { sql, schema } = store;
    const { version: end } = yield* await store.readStream(stream, { limit: 0 });
    if (end === 0) {
      return err({ kind: "NotFound", message: `There is no stream ${quote(stream)}.` });
    }
    const text = `select * from ${identifier(schema)}.read_stream(
      $1, $2::bigint, $3::boolean, ${PAGE_EVENTS}, ${PAGE_BYTES})`;
    const takes = matcher({ types });
    let { from = backwards ? MAX : 1, limit = MAX } = options;
    do {
      const pending = query<EventRow>(sql, text, [stream, from, backwards]).values();
      const rows = yield* await ask("read a stream", pending);
      // The first row only gives the stream's version.
      const events = (rows as unknown as EventRow[]).slice(1).map(eventIn);
      const shown = events.filter(takes).slice(0, limit);
      const heard = await print(shown.map((event) => eventLine(event, options.json)));
      if (!heard || events.length === 0) break;
      from = events[events.length - 1].version + (backwards ? -1 : 1);
      limit -= shown.length;
    } while (limit > 0 && from >= 1 && from <= end);
    return ok();
  });
}
