import { existsSync } from "node:fs";
import process from "node:process";
import { pathToFileURL } from "node:url";
import { err, ok, Result } from "neverthrow";
import { checkProjector } from "../core/check_projector.ts";
import { describeCause, quote } from "../core/describe.ts";
import { configuration, type ConfigurationError } from "../core/errors.ts";
import type { Projector } from "../core/projector.ts";
import type { ClientOptions } from "./session.ts";

/** What a user's module gives. */
export interface Loaded {
  /** The chosen projectors. There is at least one. */
  readonly projectors: readonly Projector[];
  /** Its `postgresOptions` export, for the connection that projectors write through. */
  readonly client: ClientOptions | undefined;
  /** All that it exports. */
  readonly exports: Readonly<Record<string, unknown>>;
}

/** Imports a module and finds the projectors with these names in it, or all when none is named. */
export async function loadProjectors(
  path: string,
  names: readonly string[],
): Promise<Result<Loaded, ConfigurationError>> {
  if (!existsSync(path)) return err(configuration(`There is no file ${quote(path)}.`));
  let exports: Loaded["exports"];
  try {
    exports = await import(pathToFileURL(path).href);
  } catch (thrown) {
    return err(configuration(`Cannot load ${quote(path)}: ${whyNotLoaded(thrown)}`));
  }
  // The default export may be an object of projectors, as a CommonJS module's is.
  const values = [...Object.values(exports), ...Object.values(exports.default ?? {})];
  const all = [...new Set(values.flat(Infinity).filter(isProjector))];
  if (all.length === 0) {
    return err(configuration(
      `${quote(path)} exports no projector. Export one by name, as the default, or in an array.`,
    ));
  }
  const exported = all.map(({ name }) => name);
  const client = exports.postgresOptions as ClientOptions | undefined;
  return Result.combine([...new Set(names.length > 0 ? names : exported)].map((name) => {
    const found = all.filter((projector) => projector.name === name);
    if (found.length === 1) return checkProjector(found[0]).map(() => found[0]);
    return err(configuration(
      found.length === 0
        ? `${quote(path)} exports no projector ${quote(name)}, only ${
          exported.map(quote).join(", ")
        }.`
        : `${quote(path)} exports ${found.length} different projectors named ${quote(name)}.`,
    ));
  })).andThen((projectors) => ok({ projectors, client, exports }));
}

function isProjector(value: unknown): value is Projector {
  return typeof value === "object" && value !== null && "kind" in value && "events" in value &&
    ["apply", "statements", "fold"].includes(value.kind as string);
}

function whyNotLoaded(thrown: unknown): string {
  if (!(thrown instanceof Error)) return describeCause(thrown);
  const { code, name, message } = thrown as NodeJS.ErrnoException;
  if (code === "ERR_UNKNOWN_FILE_EXTENSION" && /"\.[cm]?tsx?"/.test(message)) {
    return `Node ${process.versions.node} cannot import TypeScript. Name the compiled JavaScript ` +
      'file, set NODE_OPTIONS="--import tsx", or use Deno.';
  }
  return `${name}: ${message.split("\n")[0]}`;
}
