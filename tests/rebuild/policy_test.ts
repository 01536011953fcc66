import { assert, assertEquals } from "@std/assert";
import fc from "fast-check";
import { checkProjector } from "../../src/core/check_projector.ts";
import { laneOfKey } from "../../src/core/lanes.ts";
import { isCloseEnough, limitsOf, revisionProblem, standingOf } from "../../src/core/rebuild.ts";
import { asRebuild, rebuildName, rebuiltProjector } from "../../src/core/rebuild_name.ts";
import { totals } from "./fixtures/totals.ts";

const lanesAt = (positions, laneKey = "stream") =>
  positions.map((position) => ({ cursor: { position }, identity: { laneKey, revision: 2 } }));

Deno.test("a rebuild's name is no projector's, and leads back to its own", () => {
  const name = "x".repeat(255);
  assertEquals([rebuiltProjector(rebuildName(name)), rebuiltProjector(name)], [name, undefined]);
  assert(checkProjector(asRebuild(totals({ name }))).isOk());
  assert(checkProjector(totals({ name: rebuildName("x") })).isErr());
});

Deno.test("a rebuild may take no event that the live projector has not passed", () => {
  const positions = fc.array(fc.nat(50), { minLength: 1, maxLength: 4 });
  const count = fc.integer({ min: 1, max: 4 });
  fc.assert(
    fc.property(
      positions,
      count,
      fc.boolean(),
      fc.string(),
      (positions, count, rekeyed, stream) => {
        const live = lanesAt(positions, rekeyed ? 'key "old"' : "stream");
        const limits = limitsOf(totals({ lanes: { count } }), live);
        const passed = rekeyed ? Math.min(...positions) : positions[laneOfKey(stream, live.length)];
        const limit = limits[laneOfKey(stream, count)].position;
        return Math.min(...positions) <= limit && limit <= passed;
      },
    ),
    { seed: 7, numRuns: 500 },
  );
});

Deno.test("one lane past its limit puts a rebuild ahead, and one short of it behind", () => {
  const limits = [{ position: 5 }, { position: 9 }];
  const standings = [[], [5, 8], [5, 9], [6, 0]].map((at) => standingOf(lanesAt(at), limits));
  assertEquals(standings, ["Behind", "Behind", "Level", "Ahead"]);
});

Deno.test("only a change of columns needs a higher revision", () => {
  const refused = (revision, change) =>
    !!revisionProblem(totals({ revision }), lanesAt([1]), change);
  assertEquals([1, 2, 3].map((revision) => refused(revision, true)), [true, true, false]);
  assertEquals(refused(2, false), false);
});

Deno.test("the chase ends when little is left, or when it stops gaining", () => {
  assertEquals(
    [[5000, Infinity], [1000, 5000], [100, 1000], [1000, 1000]].map((ms) => isCloseEnough(...ms)),
    [false, false, true, true],
  );
});
