import { assertEquals, assertStringIncludes } from "@std/assert";
import fc from "fast-check";
import { eventcoreLayout, terraskyeLayout } from "@tidemark/postgres";
import { fitLayout } from "../../src/core/fit_layout.ts";
import { layoutChange, layoutProblem, layoutText, PARTS } from "../../src/core/layout.ts";
import { forAll } from "../core/property.ts";
import { unwrap, unwrapErr } from "../support/mod.ts";

Deno.test("a layout is the same however it is written, and differs by any one column", () => {
  const { table, columns } = terraskyeLayout;
  const stored = layoutText(terraskyeLayout);
  const order = fc.shuffledSubarray([...PARTS], { minLength: PARTS.length });
  forAll(order, (parts) => {
    const shuffled = Object.fromEntries(parts.map((part) => [part, columns[part]]));
    const layout = { firstVersion: 1, columns: shuffled, table };
    assertEquals(layoutChange("s", stored, layout), undefined);
    shuffled[parts[0]] = "other";
    assertStringIncludes(layoutChange("s", stored, layout), `layout.columns.${parts[0]} `);
  });
});

Deno.test("anything that is not a layout has a problem, and nothing throws", () => {
  assertEquals([eventcoreLayout, terraskyeLayout].map(layoutProblem), [undefined, undefined]);
  const almost = fc.record({ table: fc.anything(), columns: fc.anything() });
  forAll(fc.oneof(fc.anything(), almost), (value) => typeof layoutProblem(value) === "string");
});

Deno.test("a table is refused when another role owns it, or a name could end SQL's quoting", () => {
  const layout = { table: "t", columns: { stream: "s", version: "v", type: "s", data: "s" } };
  const column = (name, type) => ({ name, type, declared: type, collation: null });
  const facts = {
    ...{ schema: "public", name: "t", kind: "r", key: ["v"] },
    ...{ logged: true, inherits: false, owned: true, filtered: false },
    columns: [column("s", "text"), column("v", "int4"), column("$fn$", "int4")],
  };
  assertEquals(unwrap(fitLayout(layout, facts, "tidemark")).key, [column("v", "int4")]);
  for (const [change, words] of [[{ owned: false }, "owner"], [{ key: ["$fn$"] }, '"$"']]) {
    const refused = fitLayout(layout, { ...facts, ...change }, "tidemark");
    assertStringIncludes(unwrapErr(refused).message, words);
  }
});
