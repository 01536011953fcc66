import { assert, assertEquals } from "@std/assert";
import fc from "fast-check";
import { err } from "neverthrow";
import { shareLanes, UNCLAIMED_MS } from "../../src/core/share_lanes.ts";
import { afterTerm, fateOfOwnHalt } from "../../src/core/supervision.ts";
import { lookDelay, waitVerdict } from "../../src/core/waiting.ts";
import { forAll } from "../core/property.ts";

const members = fc.uniqueArray(fc.uuid(), { minLength: 1, maxLength: 6 });
const owners = fc.array(fc.option(fc.nat(5)), { minLength: 1, maxLength: 64, size: "max" });

const seenBy = (me, held, forMs) =>
  held.map((owner) =>
    owner === undefined ? { kind: "Free", forMs } : { kind: owner === me ? "Mine" : "Unavailable" }
  );

Deno.test("from any start, two rounds share all lanes evenly, and then nothing moves", () => {
  forAll(fc.string(), members, owners, (name, ids, start) => {
    const held = start.map((index) => ids[index]);
    for (let round = 0; round < 3; round++) {
      for (const me of ids) {
        const { take, shed } = shareLanes(name, seenBy(me, held, 0), me, ids);
        if (round === 2) assertEquals([take, shed], [[], []]);
        for (const lane of shed) held[lane] = undefined;
        for (const lane of take) held[lane] = me;
      }
    }
    const counts = ids.map((me) => held.filter((owner) => owner === me).length);
    assert(!held.includes(undefined) && Math.max(...counts) - Math.min(...counts) <= 1);
  });
});

Deno.test("a lane that nobody claims is taken, whoever is listed", () => {
  forAll(members, owners, (ids, start) => {
    const held = start.map((index) => ids[index]);
    const { take } = shareLanes("p", seenBy(ids[0], held, UNCLAIMED_MS), ids[0], ids);
    assertEquals(take.toSorted((a, b) => a - b), [...held.keys()].filter((lane) => !held[lane]));
  });
});

Deno.test("trouble is retried for ever within three seconds, and sooner after progress", () => {
  const kinds = fc.constantFrom("Database", "LeadershipLost", "CommitIndeterminate", "NotMigrated");
  const random = fc.double({ min: 0, max: 1, noNaN: true });
  forAll(kinds, fc.nat(), fc.boolean(), random, (kind, failures, progressed, random) => {
    const sequel = afterTerm(err({ kind }), { failures, progressed, lastedMs: 0 }, random);
    assertEquals([sequel.kind, sequel.attempt], ["Retry", progressed ? 1 : failures + 1]);
    assert(sequel.delayMs > 0 && sequel.delayMs <= (progressed ? 100 : 3000));
  });
});

Deno.test("a process's own halt is stored only when no successor comes and nothing was reset", () => {
  const lane = (more) => [{ progress: { generation: "g" }, led: false, term: null, ...more }];
  assertEquals(fateOfOwnHalt(lane({}), "g", 0), "Wait");
  assertEquals(fateOfOwnHalt(lane({}), "g", 2000), "Store");
  assertEquals(fateOfOwnHalt(lane({ led: true, term: "t" }), "g", 2000), "Drop");
  assertEquals(fateOfOwnHalt(lane({ progress: null }), "g", 2000), "Drop");
});

Deno.test("a wait goes on past another lane's halt only while the lane behind has a leader", () => {
  const lanes = (released, kind = "Application") => [
    { position: 9, released: true, halt: { kind, message: "" } },
    { position: 3, released, halt: null },
  ];
  assertEquals(waitVerdict("p", lanes(false), 5), undefined);
  assert(waitVerdict("p", lanes(true), 5).isErr());
  assert(waitVerdict("p", lanes(true), 3).isOk());
  // New events may have been given the positions that it passed.
  assert(waitVerdict("p", lanes(true, "SourceRewound"), 3).isErr());
});

Deno.test("a new wait is looked at often, and an old one four times a second", () => {
  assertEquals([0, 100, 60_000].map(lookDelay), [2, 25, 250]);
});
