import { err, ok, type Result } from "neverthrow";
import type { BatchFailure, Delivery } from "../core/batch.ts";
import type { Envelope } from "../core/event.ts";
import { fold, type StoredState } from "../core/fold.ts";
import type { FoldKey, Projector } from "../core/projector.ts";
import { MISUSE } from "../core/sql_text.ts";
import type { Statement } from "../core/statement.ts";
import { statementsOf } from "../core/statements_of.ts";
import type { Transaction } from "../core/transaction.ts";
import { lendInMemory, type Server } from "./memory_transaction.ts";

/** What one event would leave behind, were its transaction to commit. */
export interface Effect {
  readonly position: number;
  readonly statements: readonly Statement[];
  readonly actions: readonly (() => unknown)[];
}

/** What a transaction would leave behind. */
export interface Uncommitted {
  readonly effects: readonly Effect[];
  readonly rows: ReadonlyMap<FoldKey, StoredState | null>;
}

/** Applies a batch for any kind of projector. It changes nothing: to roll back is to forget. */
export async function applyInMemory(
  projector: Projector,
  deliveries: readonly Delivery[],
  rows: ReadonlyMap<FoldKey, StoredState>,
  serverFor: (event: Envelope) => Server,
): Promise<Result<Uncommitted, BatchFailure>> {
  if (projector.kind === "fold") {
    const events = deliveries.map(({ event }) => event);
    return fold(projector, events, rows).map((rows) => ({ effects: [], rows }));
  }
  const effects: Effect[] = [];
  let late: BatchFailure | undefined;
  for (const [index, { stored, event, replaying }] of deliveries.entries()) {
    const failed = (cause: unknown): BatchFailure => ({ kind: "Failed", index, cause });
    const actions: (() => unknown)[] = [];
    const afterCommit = (action: () => unknown): void => {
      if (effects.length !== index) throw new Error(MISUSE.late);
      if (typeof action !== "function") throw new TypeError("afterCommit takes a function");
      actions.push(action);
    };
    const apply = (tx: Transaction): unknown =>
      projector.kind === "apply"
        ? projector.apply(event, { tx, afterCommit, replaying })
        : statementsOf(projector, { event, replaying }).match<unknown>(
          (made) => tx.batch(made.map(({ text, values }) => tx.unsafe(text, values as never[]))),
          err,
        );
    const sent = await lendInMemory(apply, serverFor(event), (cause) => late ??= failed(cause));
    if (sent.isErr()) return err(failed(sent.error));
    effects.push({ position: stored.position, statements: sent.value, actions });
  }
  return late === undefined ? ok({ effects, rows: new Map() }) : err(late);
}
