import { err, ok, type Result } from "neverthrow";
import type { BatchFailure } from "../../core/batch.ts";
import { describeCause, quote } from "../../core/describe.ts";
import type { AccessError, ConfigurationError, DatabaseError } from "../../core/errors.ts";
import type { Envelope } from "../../core/event.ts";
import { changesOf, type RowFormat, touchesOf } from "../../core/fold.ts";
import { type Cells, tableFormat } from "../../core/fold_format.ts";
import { type Layout, misfit } from "../../core/fold_layout.ts";
import { laneCount } from "../../core/lanes.ts";
import type { FoldProjector } from "../../core/projector.ts";
import { codeOf, databaseError } from "../../postgres/database_error.ts";
import type { Queryable } from "../../postgres/query.ts";
import type { Applier } from "../applier.ts";
import type { Lend } from "../lender.ts";
import { type FoldSql, foldSql } from "./fold_sql.ts";
import { inspectTable } from "./inspect_table.ts";
import { lockRows } from "./lock_rows.ts";
import { writeChanges } from "./write_changes.ts";

type Fault = BatchFailure | DatabaseError | ConfigurationError;

/** All that is worked out once for a table. */
interface Folding {
  readonly projector: FoldProjector;
  readonly layout: Layout;
  readonly sql: FoldSql;
  readonly format: RowFormat<string, Cells>;
}

/**
 * Inspects a fold's table and gives its {@link Applier}, or names what does not fit. Statements
 * find the table through the `search_path` of the moment, and a table that turns out to be another
 * one, or to have been altered, is inspected again before anything is written to it.
 */
export async function foldApplier(
  sql: Queryable,
  projector: FoldProjector,
): Promise<Result<Applier, AccessError>> {
  const first = await prepare(sql, projector);
  if (first.isErr()) return err(first.error);
  let folding = first.value;

  const apply: Applier = async (lend, deliveries, timeIsUp) => {
    const events = deliveries.map(({ event }) => event);
    let count = 0;
    while (count < events.length && (count === 0 || !timeIsUp())) {
      const alone = folding.layout.pace === "events";
      const part = events.slice(count, alone ? count + 1 : undefined);
      const folded = await foldInto(lend, folding, part);
      if (folded.isErr()) {
        const fault = folded.error;
        if (fault.kind !== "Failed") return err(fault);
        const owner = part.length === 1 ? 0 : fault.index;
        return err({ ...fault, index: owner === undefined ? undefined : count + owner });
      }
      if (folded.value === "Done") count += part.length;
      else {
        const again = await lend(async (tx) => ({ found: await prepare(tx, projector) }));
        if (again.isErr()) return err(notTheEvents(projector, again.error));
        if (again.value.found.isErr()) return err(again.value.found.error);
        folding = again.value.found.value;
      }
    }
    return ok({ count, afterCommit: [] });
  };
  return ok(apply);
}

async function prepare(
  sql: Queryable,
  projector: FoldProjector,
): Promise<Result<Folding, ConfigurationError | DatabaseError>> {
  return (await inspectTable(sql, projector)).map((layout) => ({
    projector,
    layout,
    sql: foldSql(layout),
    format: tableFormat(layout, laneCount(projector)),
  }));
}

async function foldInto(
  lend: Lend,
  folding: Folding,
  events: readonly Envelope[],
): Promise<Result<"Done" | "Altered", Fault>> {
  const { projector, format } = folding;
  const touches = touchesOf(projector, events, format);
  const ids = [...new Set(touches.unwrapOr([]).map(({ id }) => id))];
  if (touches.isOk() && ids.length === 0) return ok("Done");

  // Even a refused key waits for this: only the table as it is now may refuse it.
  const locked = await lend((tx) => lockRows(tx, folding, ids));
  if (locked.isErr()) {
    const unstorableKey = locked.error.kind === "Failed" && /^22/.test(codeOf(locked.error.cause));
    return err(unstorableKey ? locked.error : notTheEvents(projector, locked.error));
  }
  if (locked.value === "Altered") return ok("Altered");
  if (locked.value === "Raced") return err(lostRace(projector));
  const { rows, addresses } = locked.value;

  const changes = touches.andThen((all) => changesOf(projector, events, all, rows, format));
  if (changes.isErr()) return err(changes.error);

  // A failed write names no event: it may follow from an earlier insert that lost its race.
  const written = await lend((tx) => writeChanges(tx, folding, changes.value, addresses));
  if (written.isOk()) return written.value ? ok("Done") : err(lostRace(projector));
  const fault = written.error;
  return err(fault.kind === "Failed" && isMisuse(fault) ? notTheEvents(projector, fault) : fault);
}

// A missing privilege or column fails every event alike, and Skip would lose them all. A row
// security policy and a trigger's RAISE may use the same codes to refuse one state.
function isMisuse({ cause }: BatchFailure): boolean {
  const { routine } = cause as { routine?: string };
  return /^(42|55)/.test(codeOf(cause)) &&
    routine !== "ExecWithCheckOptions" && routine !== "exec_stmt_raise";
}

function notTheEvents(projector: FoldProjector, fault: BatchFailure | DatabaseError): Fault {
  if (fault.kind === "Database") return fault;
  const { cause } = fault;
  return codeOf(cause).startsWith("42")
    ? { ...misfit(projector, `${describeCause(cause)}.`), cause }
    : databaseError(`fold into table ${quote(projector.table)}`, cause);
}

function lostRace({ table }: FoldProjector): DatabaseError {
  return {
    kind: "Database",
    message: `Cannot fold into table ${quote(table)}: another writer inserted or replaced a row ` +
      "first. If that keeps happening, look for a trigger or a policy that hides the row.",
    code: "40001",
    transient: true,
  };
}
