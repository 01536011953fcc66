import { err, ok, type Result } from "neverthrow";
import { quote } from "../core/describe.ts";
import { configuration, type ConfigurationError } from "../core/errors.ts";
import type { Projector } from "../core/projector.ts";
import { query, type Queryable } from "../postgres/query.ts";

/** Gives a projector's declared tables as the server quotes them, so they are safe to put in SQL. */
export async function resolveTables(
  sql: Queryable,
  { name, tables = [] }: Projector,
): Promise<Result<string[], ConfigurationError>> {
  const found: string[] = [];
  for (const table of tables) {
    const [{ quoted }] = await query(sql, "select to_regclass($1) as quoted", [table]);
    if (quoted === null) {
      return err(configuration(
        `Projector ${quote(name)} declares table ${quote(table)}, which does not exist. Name it ` +
          "as SQL would, with double quotes around capitals.",
      ));
    }
    found.push(quoted);
  }
  return ok(found);
}
