import { Buffer } from "node:buffer";
import { type CheckedEvent, checkWrites } from "../core/check_writes.ts";
import type { EventSchemas, NewEvent } from "../core/event.ts";
import { expectOk } from "./expect.ts";

/** Checks events as `append` does, and fails the test if it would refuse them. Ids count up. */
export function checkedEvents(
  stream: string,
  events: readonly NewEvent[],
  firstId: number,
  schemas?: EventSchemas,
): readonly CheckedEvent[] {
  const checked = checkWrites({ stream, expect: "any", events }, {
    events: schemas,
    stamp: undefined,
    now: 0,
    newId: () => `00000000-0000-4000-8000-${String(firstId++).padStart(12, "0")}`,
    byteLength: Buffer.byteLength,
  });
  return expectOk(checked).writes[0].events;
}
