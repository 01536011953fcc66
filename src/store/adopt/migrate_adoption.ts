import { err, ok, type Result } from "neverthrow";
import { adoptionComponent } from "../../../migrations/adoption/mod.ts";
import { busComponent } from "../../../migrations/bus/mod.ts";
import {
  type AdoptionProgress,
  cureFor,
  MIGRATION_CANCELLED,
  type MigrationCancelled,
  type TableBusy,
  unusable,
} from "../../core/adoption.ts";
import { check, functionProblem, integerProblem } from "../../core/checks.ts";
import { quote } from "../../core/describe.ts";
import type { AccessError, NotMigrated } from "../../core/errors.ts";
import { signalProblem } from "../../core/operation_checks.ts";
import { shield } from "../../core/observer.ts";
import {
  type GuardedConnection,
  guardedConnection,
  SILENCE_TIMEOUT_MS,
} from "../../postgres/guarded_connection.ts";
import { migrate, migrationScript } from "../../postgres/migrate.ts";
import { identifier } from "../../postgres/query.ts";
import { type Adoption, findObstacle } from "./adoption_state.ts";
import { inspectTable } from "./inspect_table.ts";
import { type LockOptions, runScript, withTableLock } from "./with_table_lock.ts";

/** How to run an adoption. */
export interface AdoptionOptions extends LockOptions {
  /** Called once the existing rows are sorted, and then each time more of them are numbered. */
  readonly onProgress?: (progress: AdoptionProgress) => void;
  /** Ends the call as `MigrationCancelled`. A later call goes on from there. */
  readonly signal?: AbortSignal;
}

/** What adopting a table can fail with. */
export type AdoptionError = Exclude<AccessError, NotMigrated> | TableBusy | MigrationCancelled;

const CHUNK_ROWS = 20_000;

/** Clears one obstacle after another. Each step commits, and the database knows which is next. */
export async function migrateAdoption(
  adoption: Adoption,
  options: AdoptionOptions,
): Promise<Result<void, AdoptionError>> {
  const { sql, schema, layout } = adoption;
  const { signal, onProgress } = options;
  const usable = check(
    integerProblem("giveUpAfterMs", options.giveUpAfterMs, 0),
    onProgress === undefined ? undefined : functionProblem("onProgress", onProgress),
    signalProblem(signal),
  );
  if (usable.isErr()) return usable;
  let opened: GuardedConnection | undefined;
  let reported: number | undefined;
  const connection = (): GuardedConnection =>
    opened ??= guardedConnection(sql, { timeoutMs: SILENCE_TIMEOUT_MS });
  const close = (): Promise<void> | undefined => opened?.close();

  async function install(): Promise<Result<unknown, AdoptionError>> {
    const table = await inspectTable(sql, schema, layout);
    if (table.isErr() || signal?.aborted) return table;
    const script = migrationScript(schema, [adoptionComponent(table.value), busComponent]);
    return await withTableLock(adoption, connection(), "attach", options, script);
  }

  async function numberSome(): Promise<Result<unknown, AdoptionError>> {
    const text = `select * from ${identifier(schema)}.number_history(${CHUNK_ROWS})`;
    const done = await runScript(connection(), `number the rows of ${quote(layout.table)}`, text);
    return done.map((row) => {
      const [numbered, total] = row.map(Number);
      if (numbered !== reported) shield(() => onProgress?.({ numbered, total }));
      reported = numbered;
    });
  }

  async function clearObstacles(): Promise<Result<void, AdoptionError>> {
    for (;;) {
      const found = await findObstacle(adoption);
      if (signal?.aborted) return err(MIGRATION_CANCELLED);
      let step: Result<unknown, AdoptionError>;
      if (found.isErr()) {
        step = found.error.kind === "NotMigrated" ? await install() : err(found.error);
      } else if (found.value === null) return ok();
      else if (cureFor(found.value) === "Number") step = await numberSome();
      else if (cureFor(found.value) === "Attach") {
        step = await withTableLock(adoption, connection(), "attach", options);
      } else step = err(unusable(schema, found.value));
      if (step.isErr()) return err(signal?.aborted ? MIGRATION_CANCELLED : step.error);
    }
  }

  signal?.addEventListener("abort", close);
  const cleared = await clearObstacles();
  signal?.removeEventListener("abort", close);
  await close();
  return cleared.isErr() ? cleared : await migrate(sql, schema, [busComponent]);
}
