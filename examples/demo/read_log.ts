import { readFile } from "node:fs/promises";
import * as v from "valibot";

const name = v.pipe(v.string("must be a string"), v.nonEmpty("must not be empty"));
const Entry = v.object({ stream: name, type: name, data: v.unknown() }, "is missing");

/** One line of a log file. */
export type Entry = v.InferOutput<typeof Entry>;

/** Reads a JSON Lines file with one `{ stream, type, data }` a line. It throws on a bad line. */
export async function readLog(path: string): Promise<Entry[]> {
  const bytes = await readFile(path);
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${path} is not UTF-8 text. Save it as UTF-8.`);
  }
  const entries = text.split(/\r\n?|\n/).flatMap((line, index) =>
    line.trim() === "" ? [] : [parseLine(line.trim(), `${path}, line ${index + 1}`)]
  );
  if (entries.length === 0) throw new Error(`${path} holds no events.`);
  return entries;
}

function parseLine(line: string, where: string): Entry {
  const rule = 'Each line must be one JSON object with "stream", "type" and "data".';
  let json: unknown;
  try {
    json = JSON.parse(line);
  } catch {
    throw new Error(`${where}: this is not JSON. ${rule}`);
  }
  const parsed = v.safeParse(Entry, json);
  if (parsed.success) return parsed.output;
  const [issue] = parsed.issues;
  const field = Array.isArray(json) ? null : v.getDotPath(issue);
  throw new Error(`${where}: ${field ? `"${field}" ${issue.message}` : "not an object"}. ${rule}`);
}
