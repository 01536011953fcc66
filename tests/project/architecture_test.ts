import { assertEquals } from "@std/assert";
import ts from "typescript";
import { filesIn, importsOf, isGlobal, offences, parse } from "./source.ts";

const shared = ["core", "postgres", "migrations"];
const shells = [...shared, "store", "projection", "bus"];

/** The other layers that each layer may import. */
const below: Record<string, string[]> = {
  core: [],
  testing: ["core"],
  otel: ["core"],
  migrations: ["core", "postgres"],
  postgres: ["core"],
  store: shared,
  projection: shared,
  bus: shared,
  operations: shells,
  cli: [...shells, "operations", "mod.ts"],
};

const isFile = (target: string) => /\.(ts|json)$/.test(target);
const layerOf = (path: string) => path.replace(/^src\//, "").split("/")[0];

function isImpure(node: ts.Node): boolean {
  if (ts.isAwaitExpression(node)) return true;
  if ([ts.SyntaxKind.AsyncKeyword, ts.SyntaxKind.AwaitKeyword].includes(node.kind)) return true;
  if (ts.isPropertyAccessExpression(node)) {
    return ["Date.now", "Math.random", "AbortSignal.timeout", "Temporal.Now"]
      .includes(node.getText());
  }
  if (ts.isNewExpression(node) || ts.isCallExpression(node)) {
    return node.expression.getText() === "Date" &&
      (ts.isCallExpression(node) || !node.arguments?.length);
  }
  return isGlobal(node, [
    ...["setTimeout", "setInterval", "setImmediate", "queueMicrotask", "performance"],
    ...["crypto", "fetch", "process", "console"],
  ]);
}

Deno.test("the purity check knows a clock from a date, and code from a comment", () => {
  const count = (code: string) => offences([parse("x.ts", code)], isImpure).length;
  const impure = ["new Date()", "Date.now()", "Math.random()", "await x", "async () => 1"];
  for (const code of [...impure, "for await (x of y);", "globalThis.crypto.randomUUID()"]) {
    assertEquals(count(code), 1, code);
  }
  assertEquals(count(`new Date(ms); job.process; "await"; // Date.now()`), 0);
});

Deno.test("the core has no clock, randomness, I/O or await", () => {
  assertEquals(offences(filesIn("src/core"), isImpure), []);
});

Deno.test("the core and the testing entry point load no driver", () => {
  const allowed = { core: /^(neverthrow|valibot)$/, testing: /^(neverthrow|valibot|node:.*)$/ };
  const loaded = Object.entries(allowed).flatMap(([layer, packages]) =>
    filesIn(`src/${layer}`).flatMap((file) =>
      importsOf(file)
        .filter(({ target, typeOnly }) => !typeOnly && !isFile(target) && !packages.test(target))
        .map(({ target }) => `${file.fileName} loads ${target}`)
    )
  );
  assertEquals(loaded, []);
});

Deno.test("imports point one way", () => {
  const upward = [...filesIn("src"), ...filesIn("migrations")].flatMap((file) => {
    const layer = layerOf(file.fileName);
    const allowed = [layer, ...below[layer] ?? []];
    return importsOf(file)
      .filter(({ target }) => isFile(target) || target.startsWith("@tidemark/"))
      .filter(({ target }) => !allowed.includes(layerOf(target)))
      .map(({ target }) => `${file.fileName} imports ${target}`);
  });
  assertEquals(upward, []);
});

Deno.test("nothing that is published uses the Deno global", () => {
  const published = [parse("mod.ts"), ...filesIn("src"), ...filesIn("migrations")];
  assertEquals(offences(published, (node) => isGlobal(node, ["Deno"])), []);
});

Deno.test("mod.ts needs only postgres, neverthrow and valibot", () => {
  // A Set's loop also visits what is added on the way.
  const reached = new Set(["mod.ts"]);
  for (const path of reached) {
    if (isFile(path)) importsOf(parse(path)).forEach(({ target }) => reached.add(target));
  }
  const packages = [...reached].filter((target) => !isFile(target) && !target.startsWith("node:"));
  assertEquals(packages.sort(), ["neverthrow", "postgres", "valibot"]);
});
