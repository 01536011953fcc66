import { assertEquals, assertMatch, assertThrows } from "@std/assert";
import { AssertionError } from "node:assert";
import { err, ok } from "neverthrow";
import * as v from "valibot";
import { deciderSpec, eventBuilder } from "../../src/testing/mod.ts";

const events = { booked: { schema: v.number(), upcast: ({ data }) => data.seats ?? data } };
const event = eventBuilder(events);
const booking = deciderSpec({
  initial: () => 0,
  evolve: (taken, { data }) => taken + data,
  decide: ({ seats, stream }, taken) =>
    taken + seats > 10 ? err({ taken }) : ok([{ stream, type: "booked", data: seats }]),
}, { events });

Deno.test("a decider folds upcast events, then decides or refuses", () => {
  const spec = booking.given(event("booked", 4), { type: "booked", data: { seats: 5 } });
  spec.when({ seats: 1 }).thenEvents(event("booked", 1));
  spec.when({ seats: 2 }).thenRefused({ taken: 9 });
  assertEquals(spec.when({ seats: 2 }).run(), err({ taken: 9 }));
});

Deno.test("a command reads only the streams that it names", () =>
  booking.given(event("booked", 4), event("booked", 5, { stream: "b" }))
    .when({ seats: 7 }, { streams: "a" }).thenRefused({ taken: 4 }));

Deno.test("another decision, or one that could not be appended, fails with the reason", () => {
  const cases = [
    [() => booking.when({ seats: 1 }).thenEvents(event("booked", 2)), /data: 1[^]*data: 2/],
    [() => booking.when({ seats: 11 }).thenEvents(), /refused: \{ taken: 0 \}/],
    [() => booking.when({ seats: 1 }).thenRefused({}), /Expected a refusal[^]*booked/],
    [() => booking.when({ seats: 11 }).thenRefused({ taken: 1 }), /taken: 0[^]*taken: 1/],
    [() => booking.when({ seats: "1" }).run(), /InvalidEvent.*must be number/],
    [() => booking.when({ seats: 1 }, { streams: ["a", "b"] }).run(), /for no stream/],
    [() => booking.when({ seats: 1, stream: "b" }, { streams: "a" }).run(), /stream "b"/],
    [() => booking.given({ type: "booked", data: "1" }).when({}).run(), /given events gave Decode/],
  ];
  for (const [run, shown] of cases) assertMatch(assertThrows(run, AssertionError).message, shown);
});
