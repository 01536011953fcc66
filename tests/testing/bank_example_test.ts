import { assertEquals, assertStringIncludes } from "@std/assert";
import { testDatabase } from "../support/mod.ts";

async function deno(args, env = {}) {
  const cwd = new URL("../..", import.meta.url);
  const { code, stdout, stderr } = await new Deno.Command(Deno.execPath(), { args, cwd, env })
    .output();
  assertEquals(code, 0, new TextDecoder().decode(stderr));
  return new TextDecoder().decode(stdout);
}

Deno.test("the bank runs on a real database, and again without moving money twice", async () => {
  await using db = await testDatabase();
  for (const _ of [1, 2]) {
    const printed = await deno(["run", "-A", "examples/bank/main.ts"], { DATABASE_URL: db.url });
    assertStringIncludes(printed, "9500");
  }
});

Deno.test("the bank's unit tests and the kit's types hold with no permission granted", async () => {
  const files = ["examples/bank/bank_test.ts", "tests/testing/inferred_types.ts"];
  assertStringIncludes(await deno(["test", "--no-prompt", ...files]), " 0 failed");
});
