import { assertEquals } from "@std/assert";
import { rebuildProjection, runProjection } from "@tidemark/postgres";
import { recorder, setup } from "../projection/setup.ts";
import { unwrap } from "../support/mod.ts";

Deno.test("rows from a first run that begins during a rebuild are not taken for another's", async () => {
  await using t = await setup();
  await t.add([1, 2]);
  // The rebuild calls this after it has found no progress, and before it looks for rows.
  const reset = async () => void unwrap(await runProjection(recorder(), t.run));
  assertEquals(unwrap(await rebuildProjection(recorder({ reset }), t.run)).swapped, true);
  assertEquals(await t.effects(), [1, 2]);
});
