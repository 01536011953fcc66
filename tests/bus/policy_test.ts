import { assertEquals } from "@std/assert";
import fc from "fast-check";
import { err, ok } from "neverthrow";
import { eventSorter, nextMove, pageRequest, placeOf, resumeAt } from "../../src/core/delivery.ts";
import { handlerOutcome, skipEvent } from "../../src/core/handler.ts";
import { filterText, matcher } from "../../src/core/selection.ts";
import { forAll } from "../core/property.ts";

const cursor = (position, epoch = "e") => ({
  position,
  eventId: `id-${position}`,
  count: position,
  epoch,
});
const rowAt = (position, rest = {}) => ({
  position,
  cursor: cursor(position),
  filter: "{}",
  failure: null,
  waitMs: 0,
  ...rest,
});
const horizonAt = (position, epoch) => ({ ...cursor(position, epoch), head: cursor(position) });

const filters = fc.record({
  types: fc.subarray(["x", "y", "z"], { minLength: 1 }),
  streams: fc.constantFrom({ prefix: "a" }, { prefix: "ab" }, { pattern: "*b" }),
}, { requiredKeys: [] });
const events = fc.record({
  type: fc.constantFrom("x", "y", "z"),
  stream: fc.constantFrom("a", "ab", "b", "c"),
  position: fc.integer({ min: 1, max: 9 }),
});

Deno.test("an instance handles what it takes, and never passes what the row's filter does", () => {
  forAll(filters, filters, events, (own, stored, event) => {
    const row = rowAt(3, { filter: filterText(stored) });
    const { filter } = pageRequest(own, row.filter, row.cursor, horizonAt(9), { batchSize: 100 });
    const done = matcher(filter)(event) ? eventSorter(own, row)(event) : "Pass";
    const due = (taker) => event.position > 3 && matcher(taker)(event);
    assertEquals(done, due(own) ? "Handle" : due(stored) ? "Leave" : "Pass");
  });
});

Deno.test("a page resumes just after the row, and only where it holds all that follows", () => {
  const positions = fc.subarray([11, 12, 13, 15, 18, 19, 20]);
  forAll(positions, fc.integer({ min: 5, max: 25 }), (held, at) => {
    const events = held.map((position) => ({ position }));
    const page = { events, after: cursor(10), end: cursor(20), filter: "{}" };
    const expected = at >= 10 && at < 20 ? held.filter((each) => each <= at).length : undefined;
    assertEquals(resumeAt(page, rowAt(at)), expected);
    assertEquals(resumeAt(page, rowAt(at, { filter: '{"types":["x"]}' })), undefined);
    assertEquals(resumeAt(page, rowAt(at, { cursor: cursor(at, "other") })), undefined);
  });
});

Deno.test("a back-off holds whatever has arrived, and a halt until the log is replaced", () => {
  assertEquals(nextMove(rowAt(3), horizonAt(3)), "Idle");
  assertEquals(nextMove(rowAt(3), horizonAt(4)), "Read");
  assertEquals(nextMove(rowAt(3, { waitMs: 1 }), horizonAt(4)), "BackOff");
  const halted = rowAt(3, { failure: { kind: "SourceRewound" } });
  const place = placeOf(halted, horizonAt(2));
  assertEquals(nextMove(halted, horizonAt(9), place), "Idle");
  assertEquals(nextMove(halted, horizonAt(3, "restored"), place), "Read");
});

Deno.test("only an Err is a failure, and only skipEvent a skip", () => {
  const kinds = [ok(), ok(null), ok(false), ok({ kind: "Skip" }), ok(skipEvent()), err(undefined)];
  assertEquals(kinds.map((returned) => handlerOutcome(returned).kind), [
    ...["Handled", "Handled", "Handled", "Handled", "Skipped", "Failed"],
  ]);
});
