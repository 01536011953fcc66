import { assertEquals, assertMatch, assertStrictEquals } from "@std/assert";
import fc from "fast-check";
import { err, ok } from "neverthrow";
import * as v from "valibot";
import { fold } from "../../src/core/fold.ts";
import { unwrap, unwrapErr } from "../support/unwrap.ts";
import { add, eventsOf, obedient, type Order } from "./orders.ts";

const counter = obedient({ n: v.pipe(v.number(), v.minValue(0)) });
const lists = obedient({ items: v.unknown() });
const run = (orders: Order[], rows = new Map(), projector = counter) =>
  fold(projector, eventsOf(orders), rows);

Deno.test("an event touches no row, one or several, and each of them once", () => {
  const orders = [null, [], "a", ["a", "b", "a"]].map((key) => ({ key, to: add(1) }));
  assertEquals(unwrap(run(orders)), new Map([["a", { n: 2 }], ["b", { n: 1 }]]));
});

Deno.test("null deletes a row, undefined changes nothing, and only changes are given", () => {
  const rows = new Map([["a", { n: 1 }], ["b", { n: 1 }]]);
  const orders = [{ key: ["a", "c"], to: ok(null) }, { key: "b", to: undefined }];
  assertEquals(unwrap(run(orders, rows)), new Map([["a", null]]));
});

Deno.test("a failure names its event, even if a later one would repair the state", () => {
  const cause = new Error("no");
  const failure = (order: Order) =>
    unwrapErr(run([{ key: "a", to: add(1) }, order, { key: "a", to: add(9) }]));
  const expected = { kind: "Failed" as const, index: 1, cause };
  assertEquals(failure({ key: "a", to: err(cause) }), expected);
  for (
    const [order, message] of [
      [{ key: "a", to: add(-2) }, /state\.n fails the "min_value" check/],
      [{ key: "a", to: () => Promise.reject(cause) }, /must not be async/],
      [{ key: "a", to: () => JSON.parse("{") }, /JSON/],
      [{ key: 2 ** 53, to: add(1) }, /safe integers/],
      [{ key: [undefined as never], to: add(1) }, /key must give/],
    ] as [Order, RegExp][]
  ) {
    assertStrictEquals(failure(order).index, 1);
    assertMatch((failure(order).cause as Error).message, message);
  }
});

Deno.test("what evolve does to its argument, or shares between rows, changes no other state", () => {
  const shared = { items: [1] };
  const push = (state: typeof shared) => (state.items.push(2), state);
  const rows = new Map([["c", { items: [1] }]]);
  const changed = run(
    [
      { key: ["a", "b"], to: shared },
      { key: ["a", "c"], to: (state: typeof shared) => void push(state) },
      { key: ["a", "c"], to: push },
    ],
    rows,
    lists,
  );
  assertEquals([...unwrap(changed).values()], [{ items: [1, 2] }, shared, { items: [1, 2] }]);
  assertEquals([shared, rows.get("c")], [{ items: [1] }, { items: [1] }]);
});

Deno.test("folding a list in two parts gives what folding it whole does", () => {
  const doubling = obedient({ n: v.optional(v.pipe(v.number(), v.transform((n) => n * 2)), 3) });
  const order = fc.record({
    key: fc.subarray(["a", "b"]),
    to: fc.constantFrom(add(1), add(-1), {}, null, undefined),
  });
  const after = (rows: Map<unknown, unknown>, orders: Order[]) =>
    new Map(
      [...new Map([...rows, ...unwrap(run(orders, rows, doubling))])].filter(([, row]) => row),
    );
  fc.assert(
    fc.property(fc.array(order), fc.array(order), (first, second) => {
      assertEquals(after(after(new Map(), first), second), after(new Map(), [...first, ...second]));
    }),
    { seed: 4 },
  );
});
