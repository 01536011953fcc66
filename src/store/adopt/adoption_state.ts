import { err, ok, type Result } from "neverthrow";
import { anyAdoption } from "../../../migrations/adoption/mod.ts";
import type { Obstacle } from "../../core/adoption.ts";
import { check } from "../../core/checks.ts";
import type { AccessError } from "../../core/errors.ts";
import { type Layout, layoutChange, layoutProblem } from "../../core/layout.ts";
import { ask } from "../../postgres/ask.ts";
import { schemaGuard } from "../../postgres/migrate.ts";
import { type Client, identifier, query, type Queryable } from "../../postgres/query.ts";

/** Which table is adopted, and where. */
export interface Adoption {
  readonly sql: Client;
  readonly schema: string;
  readonly layout: Layout;
}

/** Checks that the schema holds this very adoption. It is `NotMigrated` when it holds none. */
export async function checkAdoption(
  { sql, schema, layout }: Adoption,
  via: Queryable = sql,
): Promise<Result<void, AccessError>> {
  const usable = check(layoutProblem(layout));
  const ready = usable.isErr() ? usable : await schemaGuard(sql, schema, [anyAdoption])(via);
  if (ready.isErr()) return ready;
  const text = `select layout from ${identifier(schema)}.adoption`;
  const rows = await ask("read the adoption's layout", query<{ layout: string }>(via, text));
  return rows.andThen(([stored]) => check(layoutChange(schema, stored.layout, layout)));
}

/** Gives what keeps consumers from the table, or `null` when nothing does. */
export async function findObstacle(
  adoption: Adoption,
): Promise<Result<Obstacle | null, AccessError>> {
  const ready = await checkAdoption(adoption);
  if (ready.isErr()) return err(ready.error);
  const text = `select ${identifier(adoption.schema)}.obstacle()`;
  const rows = await ask("check the adopted table", query(adoption.sql, text));
  return rows.andThen(([{ obstacle }]) => ok(obstacle as Obstacle | null));
}
