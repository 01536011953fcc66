import { assertEquals, assertObjectMatch } from "@std/assert";
import deno from "../../deno.json" with { type: "json" };
import jsr from "../../jsr.json" with { type: "json" };
import npm from "../../package.json" with { type: "json" };
import { filesIn, importsOf } from "./source.ts";

const identity = ({ name, version, license }: typeof jsr | typeof npm) => ({
  name,
  version,
  license,
});

Deno.test("the three manifests give one name, version and licence", () => {
  assertEquals(identity(jsr), identity(deno));
  assertEquals(identity(npm), identity(deno));
});

Deno.test("the three manifests export the same modules", () => {
  assertEquals(jsr.exports, deno.exports);
  const built = Object.entries(deno.exports)
    .map(([name, path]) => [name, path.replace(/^\.\/(.*)\.ts$/, "./dist/$1.js")]);
  assertEquals(npm.exports, Object.fromEntries(built));
  assertEquals(`./${npm.bin.tidemark}`, npm.exports["./cli"]);
});

Deno.test("Deno and npm users get the same versions of the same packages", () => {
  const fromNpm = Object.entries({ ...npm.dependencies, ...npm.peerDependencies })
    .map(([name, range]) => [name, `npm:${name}@${range}`]);
  const fromDeno = Object.entries(deno.imports).filter(([, target]) => target.startsWith("npm:"));
  assertEquals(Object.fromEntries(fromDeno), Object.fromEntries(fromNpm));
});

// The build needs them all, and npm does not install an optional peer.
Deno.test("each peer is also a development dependency, with the same range", () => {
  assertObjectMatch(npm.devDependencies, npm.peerDependencies);
});

Deno.test("the source imports only packages that users get", () => {
  const declared = Object.keys({ ...npm.dependencies, ...npm.peerDependencies });
  const undeclared = filesIn("src").flatMap(importsOf).map(({ target }) => target)
    .filter((target) => /^[@\w/-]+$/.test(target) && !declared.includes(target));
  assertEquals(undeclared, []);
});

Deno.test("the lock files name no registry", async () => {
  for (const name of ["deno.lock", "package-lock.json"]) {
    const text = await Deno.readTextFile(new URL(`../../${name}`, import.meta.url));
    assertEquals(text.match(/"(resolved|tarball)": *"http.*/g), null, name);
  }
});
