import { assert, assertEquals, assertMatch, assertStringIncludes } from "@std/assert";
import { existsSync, readdirSync } from "node:fs";
import { spawnScript } from "../../tools/faults/mod.ts";
import { testDatabase } from "../support/mod.ts";

const folder = new URL("../../examples/", import.meta.url);
const MODULES = ["counters.ts", "must.ts", "timed_runner.ts"];

async function run(example, args = []) {
  await using db = await testDatabase();
  const env = { DATABASE_URL: db.url };
  await using script = await spawnScript(new URL(example, folder), { env, args });
  const { code } = await script.exited;
  return { code, stdout: script.lines.join("\n"), stderr: script.stderr };
}

for (const name of readdirSync(folder).filter((name) => !MODULES.includes(name))) {
  const example = name.endsWith(".ts") ? name : `${name}/main.ts`;
  Deno.test(`examples/${example} passes its own checks`, async () => {
    assert(existsSync(new URL(example, folder)));
    const { code, stderr } = await run(example);
    assertEquals(code, 0, stderr);
  });
}

async function demoOn(text) {
  const file = await Deno.makeTempFile();
  await Deno.writeTextFile(file, text);
  return await run("demo/main.ts", [file]).finally(() => Deno.remove(file));
}

const line = (stream, type) => JSON.stringify({ stream, type, data: {} });

Deno.test("the demo counts a file's events, streams, types and paths, however it was saved", async () => {
  const lines = [["a", "x"], ["b", "x"], ["c", "y"], ["a", "y"], ["b", "y"], ["c", "x"], [
    "d",
    "xy",
  ]]
    .map(([stream, type]) => line(stream, type));
  const { stdout } = await demoOn(`\ufeff${lines.join("\r\n\r\n")}`);
  assertMatch(stdout, /replay +│ +7 │ +4 │ +3 │ +3 │/);
});

Deno.test("the demo names the line that it cannot read", async () => {
  const { code, stderr } = await demoOn(`${line("a", "x")}\n{"stream": "a", "data": 1}\n`);
  assertEquals(code, 1);
  assertStringIncludes(stderr, 'line 2: "type" is missing');
});
