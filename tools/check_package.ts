// Usage: check_package.ts [--git] [--node <program>]
// Installs the package in an empty folder as a user would, and runs the README's example there.
// --git installs the last commit from a git URL, instead of the work tree's tarball.
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import postgres from "postgres";
import manifest from "../package.json" with { type: "json" };
import { run } from "./run.ts";
import { urlWith } from "./servers/settings.ts";
import { snippets } from "./snippets.ts";
import { throwawayPostgres } from "./throwaway_postgres.ts";

const { values: flags } = parseArgs({
  args: Deno.args,
  options: { git: { type: "boolean" }, node: { type: "string" } },
});
const node = flags.node?.includes("/") ? resolve(flags.node) : flags.node ?? "node";
const root = resolve(import.meta.dirname!, "..");
const folder = await Deno.makeTempDir({ prefix: "tidemark-package-" });

const inFolder = (program: string, args: string[], env?: Record<string, string>) =>
  run(program, args, { cwd: folder, env, signal: AbortSignal.timeout(300_000) });
const write = (name: string, text: string) => Deno.writeTextFile(join(folder, name), text);
const install = (...packages: string[]) =>
  inFolder("npm", ["install", "--no-audit", "--no-fund", "--prefer-offline", ...packages]);
const tool = (name: keyof typeof manifest.devDependencies) =>
  `${name}@${manifest.devDependencies[name]}`;

async function step(name: string, work: () => Promise<unknown>): Promise<void> {
  await work();
  console.log(`ok  ${name}`);
}

async function packageSpecifier(): Promise<string> {
  if (flags.git) return `git+${pathToFileURL(root)}`;
  await run("npm", ["pack", "--pack-destination", folder], { cwd: root });
  return `./tidemark-postgres-${manifest.version}.tgz`;
}

/** Runs the example in a database of its own, as on a user's first try. */
async function runExample(server: string, database: string, program: string, args: string[]) {
  const sql = postgres(server, { max: 1 });
  await sql`create database ${sql(database)}`.finally(() => sql.end());
  await inFolder(program, args, { DATABASE_URL: urlWith(server, { database }) });
}

try {
  const [example] = snippets(await Deno.readTextFile(join(root, "README.md")));
  if (!example) throw new Error("README.md has no ```ts block to run.");
  // The command line runs when it is loaded, so it is tried as a program instead.
  const entries = Object.keys(manifest.exports).filter((entry) => entry !== "./cli");
  const imports = (names: string[]) =>
    names.map((entry) => `import "${manifest.name}${entry.slice(1)}";\n`).join("");
  await write("package.json", `{ "private": true, "type": "module" }`);
  await write("example.ts", example.code);
  await write("entries.ts", imports(entries));

  const nodeName = `Node ${await run(node, ["--version"])}`;
  await step("install", async () => await install(await packageSpecifier()));
  await step("load without the optional peer", () => {
    const code = imports(entries.filter((entry) => entry !== "./otel"));
    return inFolder(node, ["--input-type=module", "--eval", code]);
  });
  await step("tidemark --help", async () => {
    const bin = "node_modules/.bin/tidemark";
    for (
      const help of [
        await inFolder(join(folder, bin), ["--help"]),
        await inFolder(node, [bin, "--help"]),
      ]
    ) {
      if (!help.includes("Usage")) throw new Error(`tidemark --help printed:\n${help}`);
    }
  });
  await install(tool("typescript"), tool("@types/node"), tool("@opentelemetry/api"));
  await step("strict tsc, declarations included", () =>
    inFolder(node, [
      ...["node_modules/typescript/bin/tsc", "--strict", "--module", "nodenext"],
      ...["--target", "es2022", "--types", "node", "--outDir", "out", "example.ts", "entries.ts"],
    ]));
  await step(`every entry point on ${nodeName}`, () => inFolder(node, ["out/entries.js"]));
  const deno = Deno.execPath();
  await step("every entry point on Deno", () => inFolder(deno, ["run", "-A", "entries.ts"]));

  await using server = await throwawayPostgres();
  await step(
    `the example on ${nodeName}`,
    () => runExample(server.url, "node", node, ["out/example.js"]),
  );
  await step(
    "the example on Deno",
    () => runExample(server.url, "deno", deno, ["run", "-A", "example.ts"]),
  );
} finally {
  await Deno.remove(folder, { recursive: true });
}
