import { err, ok, safeTry } from "neverthrow";
import { busComponent } from "../../../migrations/bus/mod.ts";
import { destinationComponent } from "../../../migrations/destination/mod.ts";
import { storeComponent } from "../../../migrations/store/mod.ts";
import { check } from "../../core/checks.ts";
import { quote } from "../../core/describe.ts";
import { configuration } from "../../core/errors.ts";
import { migrationScript, schemaNameProblem } from "../../postgres/migrate.ts";
import type { Ending, Failure, Running } from "../failure.ts";
import type { Session } from "../session.ts";
import { print, tell } from "../terminal.ts";

interface MigrateOptions {
  readonly print?: boolean;
  readonly only?: "store" | "destination";
}

/** Installs or upgrades the store and the destination, or prints the SQL that does. */
export function migrate(session: Session, options: MigrateOptions): Running {
  return safeTry<number | void, Failure>(async function* () {
    if (options.print) return await printScript(session, options);
    const { only } = options;
    // Both are reached first, so that a wrong URL for one changes neither.
    const store = only === "destination" ? null : yield* await session.store({ mayBeAbsent: true });
    const destination = only === "store"
      ? null
      : yield* await session.destination({ mayBeAbsent: true });
    for (const part of [store, destination]) {
      if (part === null) continue;
      yield* await part.migrate();
      const what = part === destination ? "destination" : "append" in part ? "store" : "adoption";
      await tell(`The ${what} in schema ${quote(part.schema)} is up to date.`);
    }
    return ok();
  });
}

async function printScript(session: Session, { only }: MigrateOptions): Promise<Ending> {
  const { storeSchema, destinationSchema } = session;
  const usable = check(schemaNameProblem(storeSchema), schemaNameProblem(destinationSchema));
  if (usable.isErr()) return usable;
  if (session.isSplit && only === undefined) {
    return err(configuration(
      "The store and the destination are two databases, so each needs its own script. Pass " +
        "--only store or --only destination.",
    ));
  }
  const scripts = [
    only !== "destination" && migrationScript(storeSchema, [storeComponent, busComponent]),
    only !== "store" && migrationScript(destinationSchema, [destinationComponent]),
  ];
  // One statement is atomic whether or not the tool that applies it opens a transaction.
  await print([
    "do $tidemark$ begin execute $script$",
    scripts.filter(Boolean).join("\n\n"),
    "$script$; end $tidemark$;",
  ]);
  return ok();
}
