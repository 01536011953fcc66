import { setImmediate } from "node:timers";
import { err } from "neverthrow";
import { canFollow } from "../core/append_columns.ts";
import type { CheckedAppend } from "../core/check_writes.ts";
import { codeOf, databaseError } from "../postgres/database_error.ts";
import type { AppendResult, PoolAppender } from "./pool_appender.ts";

// Two statements keep the server busy while this process handles a reply.
const MAX_IN_FLIGHT = 2;
const MIN_TO_SPLIT = 16;
const GROUP_EVENTS = 1_000;
const GROUP_BYTES = 1024 * 1024;

interface Waiting {
  readonly append: CheckedAppend;
  readonly since: number;
  readonly resolve: (result: AppendResult) => void;
  next?: Waiting;
}

/** The appends to one stream that are not sent yet, first to last. */
interface Line {
  readonly stream: string;
  first?: Waiting;
  last?: Waiting;
}

/** A line's appends in one statement. The line sends no more until they have ended. */
interface Turn {
  readonly line: Line;
  readonly members: Waiting[];
}

/**
 * Lets concurrent appends to single streams share a statement and a flush. Each succeeds or fails
 * alone, those to one stream go in the order of their calls, and a lone append goes at once.
 */
export function appendQueue(
  appender: PoolAppender,
): (append: CheckedAppend) => Promise<AppendResult> {
  const lines = new Map<string, Line>();
  const ready = new Set<Line>();
  let inFlight = 0;
  let scheduled = false;
  let crowded = false;

  function flush(): void {
    scheduled = false;
    while (inFlight < MAX_IN_FLIGHT && ready.size > 0) void send(takeTurns());
  }

  // Callers who were answered together come back within this turn of the event loop.
  function flushSoon(): void {
    if (scheduled || ready.size === 0) return;
    scheduled = true;
    setImmediate(flush);
  }

  function takeTurns(): Turn[] {
    const most = inFlight === 0 && ready.size >= MIN_TO_SPLIT ? ready.size / 2 : ready.size;
    const turns: Turn[] = [];
    let events = 0;
    let bytes = 0;
    for (const line of ready) {
      const members: Waiting[] = [];
      for (let next = line.first; next !== undefined; next = line.first) {
        const first = events === 0;
        events += next.append.ids.length || 1;
        bytes += next.append.bytes;
        if (!first && (events > GROUP_EVENTS || bytes > GROUP_BYTES)) break;
        members.push(next);
        line.first = next.next;
        if (!canFollow(next.append)) break;
      }
      if (members.length === 0) break;
      ready.delete(line);
      if (turns.push({ line, members }) >= most) break;
    }
    return turns;
  }

  async function send(turns: Turn[]): Promise<void> {
    const members = turns.flatMap(({ members }) => members);
    inFlight++;
    const results = await appender.together(members.map(({ append }) => append));
    crowded = --inFlight > 0 || members.length > 1;
    if (results === undefined) turns.forEach(sendAlone);
    else {
      members.forEach(({ resolve }, index) => resolve(results[index]));
      giveUpIfSilent(results[0]);
      turns.forEach(endTurn);
    }
    flushSoon();
  }

  async function sendAlone(turn: Turn): Promise<void> {
    const { line, members } = turn;
    // Time in the queue counts towards the lock time-out only while the stream has been held.
    let heldSince = performance.now();
    for (const { append, since, resolve } of members) {
      const result = await appender.alone(append, Math.max(since, heldSince));
      resolve(result);
      giveUpIfSilent(result);
      if (result.isOk() || result.error.kind !== "StreamLocked") heldSince = performance.now();
      else if (line.first !== undefined) {
        // The stream is still held, so its next append would only hold up another group.
        members.push(line.first);
        line.first = line.first.next;
      }
    }
    endTurn(turn);
    flushSoon();
  }

  function endTurn({ line }: Turn): void {
    if (line.first === undefined) lines.delete(line.stream);
    else ready.add(line);
  }

  // Otherwise each group in the queue would wait out a deadline of its own, one after another.
  function giveUpIfSilent(result: AppendResult): void {
    if (result.isOk() || codeOf(result.error.cause) !== "DEADLINE") return;
    const unsent = err(databaseError("append", result.error.cause));
    for (const line of lines.values()) {
      for (; line.first !== undefined; line.first = line.first.next) line.first.resolve(unsent);
      if (ready.delete(line)) lines.delete(line.stream);
    }
  }

  return async (append) => {
    const since = performance.now();
    if (append.writes.length !== 1) {
      return (await appender.together([append]))?.[0] ?? await appender.alone(append, since);
    }
    return await new Promise((resolve) => {
      const { stream } = append.writes[0];
      const waiting = { append, since, resolve };
      let line = lines.get(stream);
      if (line === undefined) {
        lines.set(stream, line = { stream });
        ready.add(line);
      }
      if (line.first === undefined || line.last === undefined) line.first = waiting;
      else line.last.next = waiting;
      line.last = waiting;
      if (inFlight === 0 && !crowded) flush();
      else flushSoon();
    });
  };
}
