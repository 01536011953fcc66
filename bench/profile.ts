import { writeFile } from "node:fs/promises";
import type { Profiler } from "node:inspector";
import { Session } from "node:inspector/promises";
import { basename } from "node:path";

const SAMPLE_MICROSECONDS = 250;
const FUNCTIONS_SHOWN = 20;

/** Starts V8's profiler. What it gives writes the profile, and prints the busiest functions. */
export async function startProfile(path: string): Promise<() => Promise<void>> {
  const session = new Session();
  session.connect();
  await session.post("Profiler.enable");
  await session.post("Profiler.setSamplingInterval", { interval: SAMPLE_MICROSECONDS });
  await session.post("Profiler.start");
  return async () => {
    const { profile } = await session.post("Profiler.stop");
    await writeFile(path, JSON.stringify(profile));
    console.error(`\n${path}, by share of the samples that were not idle:\n${busiest(profile)}`);
  };
}

function busiest({ nodes }: Profiler.Profile): string {
  const hits = new Map<string, number>();
  let total = 0;
  for (const { callFrame: { functionName, url, lineNumber }, hitCount = 0 } of nodes) {
    if (functionName === "(idle)") continue;
    const name = `${functionName || "(anonymous)"} ${url && `${basename(url)}:${lineNumber + 1}`}`;
    hits.set(name, (hits.get(name) ?? 0) + hitCount);
    total += hitCount;
  }
  return [...hits].sort(([, a], [, b]) => b - a).slice(0, FUNCTIONS_SHOWN)
    .map(([name, count]) => `${(count / total * 100).toFixed(1).padStart(6)}%  ${name}`).join("\n");
}
