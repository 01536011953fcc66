// Usage: check_snippets.ts [pages]
// Type-checks each ```ts block as a module of its own. Default: README.md and docs/*.md.
import { existsSync, readdirSync } from "node:fs";
import { run } from "./run.ts";
import { snippets } from "./snippets.ts";

const docs = existsSync("docs") ? readdirSync("docs").filter((name) => name.endsWith(".md")) : [];
const pages = Deno.args.length > 0 ? Deno.args : ["README.md", ...docs.map((d) => `docs/${d}`)];

// Inside the project, so that its imports resolve.
const folder = await Deno.makeTempDir({ dir: Deno.cwd(), prefix: ".snippets-" });
const pageOf = new Map<string, string>();
try {
  for (const page of pages) {
    for (const { line, code } of snippets(await Deno.readTextFile(page))) {
      const file = `${folder}/${pageOf.size}.ts`;
      pageOf.set(file, page);
      // Padded, so that an error's line is the page's line.
      await Deno.writeTextFile(file, `${"\n".repeat(line - 1)}${code}export {};\n`);
    }
  }
  if (pageOf.size > 0) await run(Deno.execPath(), ["check", "--quiet", ...pageOf.keys()]);
  console.log(`Checked ${pageOf.size} snippets in ${pages.length} pages`);
} catch (error) {
  let report = (error as Error).message;
  for (const [file, page] of pageOf) report = report.replaceAll(`file://${file}`, page);
  console.error(report);
  Deno.exitCode = 1;
} finally {
  await Deno.remove(folder, { recursive: true });
}
