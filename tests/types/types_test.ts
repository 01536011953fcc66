import { assertEquals } from "@std/assert";
import { fileURLToPath } from "node:url";

// Each file here says what must compile, and marks with @ts-expect-error what must not.
Deno.test("the inferred types accept right programs and refuse wrong ones", async () => {
  const cwd = fileURLToPath(new URL(".", import.meta.url));
  const { success, stderr } = await new Deno.Command(Deno.execPath(), {
    args: ["check", "--quiet", "*_types.ts"],
    cwd,
  }).output();
  assertEquals(success, true, new TextDecoder().decode(stderr));
});
