import { assertEquals } from "@std/assert";
import {
  checkActions,
  checkAppends,
  checkDeliveries,
  checkEffects,
} from "../../tools/torture/checker.ts";

const event = (position, version, append, size) => (
  { position, id: `id${position}`, stream: "s", version, append, size, amount: 10 }
);
const log = [event(1, 1, "a", 2), event(2, 2, "a", 2), event(5, 3, "b", 1)];
const stored = {
  kind: "Stored",
  append: "a",
  position: 2,
  versions: { s: 2 },
  ids: ["id1", "id2"],
};
const count = (violations) => [...violations].length;

Deno.test("the torture checker finds an append that is lost, doubled, partial or unwanted", () => {
  assertEquals(count(checkAppends(log, [stored, { kind: "Refused", append: "c" }])), 0);
  assertEquals(count(checkAppends(log, [{ ...stored, append: "c" }])), 1);
  assertEquals(count(checkAppends([...log, event(6, 4, "b", 1)], [])), 1);
  assertEquals(count(checkAppends(log.slice(0, 1), [])), 1);
  assertEquals(count(checkAppends([...log, event(6, 5, "c", 1)], [])), 1);
  assertEquals(count(checkAppends(log, [{ kind: "Refused", append: "b" }])), 1);
  for (const wrong of [{ position: 5 }, { versions: { s: 3 } }, { ids: ["id2", "id1"] }]) {
    assertEquals(count(checkAppends(log, [{ ...stored, ...wrong }])), 1);
  }
});

Deno.test("the torture checker finds an effect that is missing, extra or out of turn", () => {
  const right = { effects: 3, misplaced: 0, total: 30 };
  const check = (rows) => count(checkEffects("model", log, new Map(Object.entries(rows))));
  assertEquals(check({ s: right }), 0);
  assertEquals([check({}), check({ s: right, stray: right })], [1, 1]);
  for (const wrong of [{ effects: 2 }, { effects: 4 }, { misplaced: 2 }, { total: 31 }]) {
    assertEquals(check({ s: { ...right, ...wrong } }), 1);
  }
});

Deno.test("the torture checker lets an action be lost, and a delivery repeat, and no more", () => {
  const actions = [[1, 5], [1, 1], [3]].map((ran) => count(checkActions("model", log, ran)));
  assertEquals(actions, [0, 1, 1]);
  const journals = [[1, 2, 1, 2, 5], [1, 5], [1, 2], [2, 1, 5], [1, 2, 5, 6]];
  assertEquals(journals.map((got) => count(checkDeliveries("bus", log, got))), [0, 1, 1, 1, 1]);
});
