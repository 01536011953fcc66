import { assertEquals, assertMatch } from "@std/assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { eventStore, projectionStore } from "../../mod.ts";
import { spawnScript } from "../../tools/faults/mod.ts";
import { cleanEnv } from "../../tools/run.ts";
import { testDatabase, unwrap } from "../support/mod.ts";

export const MAIN = fileURLToPath(new URL("../../src/cli/main.ts", import.meta.url));
export const DENO = [Deno.execPath(), "run", "-A", "--quiet", MAIN];
export const fixture = (name: string) =>
  fileURLToPath(new URL(`./fixtures/${name}.ts`, import.meta.url));
export const MODULE = fixture("projectors");

type Env = Record<string, string>;

/** Runs a program to its end, and keeps its output as it was written. */
export async function execute([program, ...args]: string[], env: Env = {}, input = "") {
  const child = spawn(program, args, { env: { ...cleanEnv(), ...env } });
  child.stdin.on("error", () => {}).end(input);
  const [out, err, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  return { code, out, err, lines: out.split("\n").slice(0, -1) };
}

export type Ran = Awaited<ReturnType<typeof execute>>;

export const tidemark = (args: string[], env?: Env) => execute([...DENO, ...args], env);

/** Asserts that a command failed with one line, and this exit code. */
export function assertFails(ran: Ran, code: number, line: RegExp) {
  assertMatch(ran.err, /^tidemark: [^\n]*\n$/);
  assertMatch(ran.err, line);
  assertEquals(ran.code, code);
}

export function assertInert(...texts: string[]) {
  assertEquals(texts.join("").match(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu), null);
}

/** A database with the fixtures' models and, unless told otherwise, both of Tidemark's halves. */
export async function setup(migrated = ["store", "destination"]) {
  const db = await testDatabase();
  const { sql } = db;
  const store = eventStore(sql);
  const destination = projectionStore(sql);
  if (migrated.includes("store")) unwrap(await store.migrate());
  if (migrated.includes("destination")) unwrap(await destination.migrate());
  await sql`create table totals (stream text primary key, total int not null)`;
  await sql`create table seen (position int primary key)`;
  const cli = (args: string[], env?: Env) => tidemark(args, { DATABASE_URL: db.url, ...env });
  const succeed = async (args: string[], env?: Env) => {
    const ran = await cli(args, env);
    assertEquals(ran.code, 0, ran.err);
    return ran;
  };
  return {
    ...db,
    store,
    destination,
    cli,
    succeed,
    json: async (args: string[]) =>
      (await succeed([...args, "--json"])).lines.map((line) => JSON.parse(line)),
    start: (args: string[], runtime?: "node") =>
      spawnScript(MAIN, { args, runtime, env: { DATABASE_URL: db.url } }),
    add: async (stream: string, ...numbers: number[]) => {
      const events = numbers.map((n) => ({ type: "added", data: { n } }));
      unwrap(await store.append({ stream, expect: "any", events }));
    },
    total: async () => (await sql`select sum(total)::int as sum from totals`)[0].sum,
  };
}
