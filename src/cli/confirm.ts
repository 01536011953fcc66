import process from "node:process";
import { createInterface } from "node:readline";
import { err, ok, type Result } from "neverthrow";
import { printable } from "../core/describe.ts";
import { configuration } from "../core/errors.ts";
import type { Failure } from "./failure.ts";

/** What a destructive command takes. */
export interface ConfirmOptions {
  readonly yes?: boolean;
}

/** Gets consent for what `effects` describe: from `--yes`, or else from a person at a terminal. */
export async function confirm(
  effects: readonly string[],
  { yes }: ConfirmOptions,
): Promise<Result<void, Failure>> {
  if (yes) return ok();
  if (!process.stdin.isTTY) {
    return err(configuration(
      `${effects.join(" ")} There is no terminal to ask on, so pass --yes to go ahead.`,
    ));
  }
  process.stderr.write(`${effects.map(printable).join("\n")}\nGo ahead? [y/N] `);
  let answer = "";
  for await (answer of createInterface({ input: process.stdin, terminal: false })) break;
  if (/^y(es)?$/i.test(answer.trim())) return ok();
  return err({ kind: "Declined", message: "Nothing was changed." });
}
