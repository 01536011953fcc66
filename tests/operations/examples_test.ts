import { assertEquals } from "@std/assert";
import { spawnScript } from "../../tools/faults/mod.ts";
import { testDatabase } from "../support/mod.ts";

for (const name of ["supervise", "read_your_writes", "status", "dead_letters", "lanes"]) {
  Deno.test(`the ${name} example passes its own checks`, async () => {
    await using db = await testDatabase();
    const file = new URL(`../../examples/${name}.ts`, import.meta.url);
    await using script = await spawnScript(file, { env: { DATABASE_URL: db.url } });
    assertEquals((await script.exited).code, 0, script.stderr);
  });
}
