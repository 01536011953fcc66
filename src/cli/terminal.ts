import process from "node:process";
import { styleText } from "node:util";
import { printable } from "../core/describe.ts";

/** How text can stand out. */
export type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan";

/** Whether a person is watching a stream, on a terminal that can redraw. */
export function isLive(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== "dumb";
}

/** Makes text safe for standard output, and styles it where colour is wanted. */
export function paint(text: string, style?: Style): string {
  const coloured = style !== undefined && isLive(process.stdout) && !process.env.NO_COLOR;
  return coloured ? styleText(style, printable(text), { validateStream: false }) : printable(text);
}

/**
 * Writes lines that are already safe to standard output, and waits for a slow reader. It gives
 * `false` once nobody reads any more.
 */
export function print(lines: readonly string[]): Promise<boolean> {
  if (lines.length === 0) return Promise.resolve(true);
  return new Promise((resolve, reject) =>
    process.stdout.write(`${lines.join("\n")}\n`, (error?: NodeJS.ErrnoException | null) => {
      if (!error || error.code === "EPIPE" || error.code === "ERR_STREAM_DESTROYED") {
        resolve(!error);
      } else reject(error);
    })
  );
}

/** Prints what a command did, as one line. */
export function tell(text: string): Promise<boolean> {
  return print([paint(text)]);
}

/** Writes one line to standard error, over the progress bar if there is one. */
export function warn(text: string): void {
  const erase = isLive(process.stderr) ? "\r\x1b[K" : "";
  process.stderr.write(`${erase}tidemark: ${printable(withoutPasswords(text))}\n`);
}

/** Resolves once all output has been handed over. */
export function flush(): Promise<unknown> {
  return Promise.all(
    [process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))),
  );
}

// A URL can be typed where any argument goes, and its password may hold any character.
function withoutPasswords(text: string): string {
  return text.replace(/(:\/\/[^:]*:).*@/s, "$1***@").replace(/(password=)\S+/gi, "$1***");
}
