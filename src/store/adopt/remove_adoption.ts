import { err, ok, type Result } from "neverthrow";
import { anyAdoption } from "../../../migrations/adoption/mod.ts";
import { busComponent } from "../../../migrations/bus/mod.ts";
import type { TableBusy } from "../../core/adoption.ts";
import { check, integerProblem } from "../../core/checks.ts";
import { quote } from "../../core/describe.ts";
import type { AccessError, NotMigrated } from "../../core/errors.ts";
import { guardedConnection, SILENCE_TIMEOUT_MS } from "../../postgres/guarded_connection.ts";
import { migrationScript } from "../../postgres/migrate.ts";
import { identifier } from "../../postgres/query.ts";
import { type Adoption, checkAdoption } from "./adoption_state.ts";
import { type LockOptions, runScript, withTableLock } from "./with_table_lock.ts";

/** What removing an adoption can fail with. */
export type RemovalError = Exclude<AccessError, NotMigrated> | TableBusy;

const CREATED = /create (table|view|sequence|type|function) (?:if not exists )?"s"\.(\w+)/g;

/** Takes the triggers off the table, and only then, with its writers free again, drops the rest. */
export async function removeAdoption(
  adoption: Adoption,
  options: LockOptions,
): Promise<Result<void, RemovalError>> {
  const usable = check(integerProblem("giveUpAfterMs", options.giveUpAfterMs, 0));
  const found = usable.isErr() ? usable : await checkAdoption(adoption);
  if (found.isErr()) return found.error.kind === "NotMigrated" ? ok() : err(found.error);
  const connection = guardedConnection(adoption.sql, { timeoutMs: SILENCE_TIMEOUT_MS });
  const doing = `remove the adoption in schema ${quote(adoption.schema)}`;
  const detached = await withTableLock(adoption, connection, "detach", options);
  const dropped = detached.isErr()
    ? detached
    : await runScript(connection, doing, dropScript(identifier(adoption.schema)));
  await connection.close();
  return dropped.map(() => {});
}

// The schema may hold other things, so this drops by name what the migrations create, last first.
// Nothing cascades: where the user has built on our objects, it fails, and says on which.
function dropScript(schema: string): string {
  const created = migrationScript("s", [anyAdoption, busComponent]).matchAll(CREATED);
  const drops = [...created].reverse()
    .map(([, kind, name]) => `drop ${kind} if exists ${schema}.${name};`);
  return `do $drop$
declare
  made constant boolean := (select made_schema from ${schema}.adoption for update);
begin
  drop function ${schema}.server_epoch, ${schema}.check_page;
  drop trigger settle on ${schema}.numbered;
  ${drops.join("\n")}
  begin
    if made then drop schema ${schema}; end if;
  exception when dependent_objects_still_exist then null;
  end;
end $drop$`;
}
