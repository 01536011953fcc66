import { createHash } from "node:crypto";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

// Under node_modules, so that Node finds the packages that a bundle leaves out.
const folder = fileURLToPath(new URL("../../node_modules/.cache/tidemark", import.meta.url));
const bundles = new Map<string, Promise<string>>();

/** Gives the path of a TypeScript script as one file that Node 20 runs. Built once a process. */
export function bundleForNode(script: string): Promise<string> {
  if (!bundles.has(script)) bundles.set(script, bundle(script));
  return bundles.get(script)!;
}

async function bundle(script: string): Promise<string> {
  const { outputFiles: [{ contents }] } = await build({
    entryPoints: [script],
    bundle: true,
    write: false,
    outdir: folder,
    format: "esm",
    platform: "node",
    target: "node20",
    packages: "external",
    sourcemap: "inline",
    plugins: [{
      name: "deno.json",
      setup: ({ onResolve }) =>
        onResolve(
          { filter: /^@(tidemark|std)\// },
          ({ path }) => ({ path: fileURLToPath(import.meta.resolve(path)) }),
        ),
    }],
  });
  const hash = createHash("sha256").update(contents).digest("hex").slice(0, 16);
  const path = `${folder}/${basename(script, ".ts")}-${hash}.mjs`;
  // Renamed into place, because another process may be starting from the same file.
  await Deno.mkdir(folder, { recursive: true });
  const draft = await Deno.makeTempFile({ dir: folder });
  await Deno.writeFile(draft, contents);
  await Deno.rename(draft, path);
  return path;
}
