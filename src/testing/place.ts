import { matcher, type StreamFilter } from "../core/selection.ts";
import type { TestEvent } from "./event_builder.ts";
import { fail } from "./expect.ts";
import { DEFAULT_STREAM } from "./memory_log.ts";

/**
 * Gives a selected stream to each event that names none. Were one left out by accident, a test
 * could pass without testing anything.
 */
export function place(events: readonly TestEvent[], streams?: StreamFilter): TestEvent[] {
  const stream = streams?.prefix === undefined ? DEFAULT_STREAM : `${streams.prefix}1`;
  const selected = matcher({ streams })({ stream, type: "" });
  return events.map((event) => {
    if (event.stream !== undefined) return event;
    return selected ? { ...event, stream } : fail("With a pattern, give each event a stream.");
  });
}
