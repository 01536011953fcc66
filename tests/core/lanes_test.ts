import { assert, assertEquals } from "@std/assert";
import fc from "fast-check";
import { laneOf, laneOfKey } from "../../src/core/lanes.ts";
import { addReplay, isReplaying } from "../../src/core/replay.ts";
import { unwrap, unwrapErr } from "../support/unwrap.ts";
import { forAll } from "./property.ts";

const event = (stream, position = 1, at = 0) => (
  { id: "id", position, stream, version: 1, type: "t", recordedAt: new Date(at) }
);
const keyIn = (lane) => [..."abcdefgh"].find((key) => laneOfKey(key, 2) === lane);
const byStream = { name: "p", kind: "apply" };

// Stored progress depends on these values. If this test fails, the code is wrong.
Deno.test("a key's lane never changes", () => {
  const keys = ["", "a", "account-1", "account-2", "é", "😀", "x".repeat(255)];
  assertEquals(keys.map((key) => [2, 7, 64].map((count) => laneOfKey(key, count))), [
    [1, 1, 1],
    [1, 2, 7],
    [0, 4, 16],
    [1, 3, 57],
    [0, 4, 38],
    [1, 2, 55],
    [0, 6, 44],
  ]);
});

Deno.test("similar keys spread evenly", () => {
  for (const count of [2, 3, 8, 64]) {
    const lanes = Array(count).fill(0);
    for (let n = 0; n < 500 * count; n++) lanes[laneOfKey(`account-${n * count}`, count)]++;
    assert(lanes.every((size) => size > 400 && size < 600), `${lanes}`);
  }
});

Deno.test("events are split by stream, or by the key that is given", () => {
  const keyed = (key) => laneOf({ ...byStream, lanes: { key } }, event(keyIn(0)), 2);
  assertEquals(unwrap(laneOf(byStream, event(keyIn(1)), 2)), 1);
  assertEquals(unwrap(keyed(() => keyIn(1))), 1);
  unwrapErr(keyed(() => undefined), "Application");
  unwrapErr(keyed(() => null.a), "Application");
});

Deno.test("a fold's lanes follow its keys, and an event may not straddle two", () => {
  const lane = (keys, count = 2) =>
    laneOf({ name: "p", kind: "fold", key: () => keys }, event(""), count);
  assertEquals([keyIn(1), [keyIn(1), keyIn(1)], null, []].map((key) => unwrap(lane(key))), [
    1,
    1,
    0,
    0,
  ]);
  assertEquals(new Set([12, 12n, "12"].map((key) => unwrap(lane(key, 64)))).size, 1);
  unwrapErr(lane([keyIn(0), keyIn(1)]), "Configuration");
});

Deno.test("an event is replaying if its old lane had passed it, or may have", () => {
  const replay = { storeId: "s", laneKey: "stream", positions: [3, 8] };
  const replaying = (replay, ...facts) => isReplaying(byStream, [replay], event(...facts));
  assertEquals([3, 4].map((at) => replaying(replay, keyIn(0), at)), [true, false]);
  assertEquals([8, 9].map((at) => replaying(replay, keyIn(1), at)), [true, false]);
  assert(replaying({ ...replay, laneKey: "another" }, keyIn(0), 8));
  assertEquals([5, 6].map((at) => replaying({ ...replay, recordedBy: 5 }, "a", 1, at)), [
    true,
    false,
  ]);
});

Deno.test("adding a replay forgets no event that an earlier one had passed", () => {
  const replay = fc.record({
    storeId: fc.constant("s"),
    laneKey: fc.constantFrom("stream", "another"),
    positions: fc.array(fc.nat(9), { minLength: 1, maxLength: 3 }),
    recordedBy: fc.option(fc.nat(9), { nil: undefined }),
  });
  forAll(fc.array(replay), fc.string(), fc.nat(9), fc.nat(9), (replays, ...facts) => {
    const passed = (replays) => isReplaying(byStream, replays, event(...facts));
    return passed(replays.reduce(addReplay, [])) === passed(replays);
  });
  const whole = { storeId: "s", laneKey: "stream", positions: [5] };
  assertEquals([whole, whole, whole].reduce(addReplay, []), [whole]);
});
