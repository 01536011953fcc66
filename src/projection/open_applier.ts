import { err, ok, type Result } from "neverthrow";
import type postgres from "postgres";
import type { AccessError } from "../core/errors.ts";
import type { Consumer, Observer } from "../core/observer.ts";
import type { ApplyProjector, Projector, StatementProjector } from "../core/projector.ts";
import { MISUSE } from "../core/sql_text.ts";
import type { Statement } from "../core/statement.ts";
import { statementsOf } from "../core/statements_of.ts";
import type { Transaction } from "../core/transaction.ts";
import { callUser, observed } from "../postgres/call_user.ts";
import type { Queryable } from "../postgres/query.ts";
import type { Applier } from "./applier.ts";
import { foldApplier } from "./fold/fold_applier.ts";

const FIRST_PIPELINE_EVENTS = 250;

/** Gives the {@link Applier} for any kind of projector. Call it outside a transaction. */
export async function openApplier(
  sql: Queryable,
  projector: Projector,
  lane: number,
  observer: Observer | undefined,
): Promise<Result<Applier, AccessError>> {
  switch (projector.kind) {
    case "apply":
      return ok(
        callApplier(projector, { kind: "projector", name: projector.name, lane }, observer),
      );
    case "statements":
      return ok(statementApplier(projector));
    case "fold":
      return await foldApplier(sql, projector);
  }
}

function callApplier(
  projector: ApplyProjector,
  consumer: Consumer,
  observer: Observer | undefined,
): Applier {
  return async (lend, deliveries, timeIsUp) => {
    const actions: (() => unknown)[] = [];
    let count = 0;
    for (const { event, replaying } of deliveries) {
      const index = count;
      const afterCommit = (action: () => unknown): void => {
        if (count !== index) throw new Error(MISUSE.late);
        if (typeof action !== "function") throw new TypeError("afterCommit takes a function");
        actions.push(action);
      };
      const applied = await lend((tx) => {
        const apply = (): unknown => projector.apply(event, { tx, afterCommit, replaying });
        return observer?.around
          ? observed(observer, consumer, event, () => callUser(apply))
          : apply();
      }, index);
      if (applied.isErr()) return err(applied.error);
      count++;
      if (timeIsUp()) break;
    }
    return ok({ count, afterCommit: actions });
  };
}

function statementApplier(projector: StatementProjector): Applier {
  // A pipeline cannot be cut short once sent, so its length follows how long the last one took.
  let limit = FIRST_PIPELINE_EVENTS;
  return async (lend, deliveries, timeIsUp) => {
    const count = Math.min(deliveries.length, limit);
    const statements: Statement[] = [];
    const owners: number[] = [];
    for (let index = 0; index < count; index++) {
      const made = statementsOf(projector, deliveries[index]);
      if (made.isErr()) return err({ kind: "Failed", index, cause: made.error });
      for (const statement of made.value) {
        statements.push(statement);
        owners.push(index);
      }
    }
    const sent = await lend((tx) => tx.batch(statements.map((each) => toQuery(tx, each))));
    if (timeIsUp()) limit = Math.ceil(count / 2);
    else if (count === limit) limit *= 2;
    return sent.map(() => ({ count, afterCommit: [] })).mapErr((error) => {
      if (error.kind !== "Failed") return error;
      // The driver marks the error of a batch with the place of the query that caused it.
      return { ...error, index: owners[(error.cause as { index?: number } | null)?.index ?? -1] };
    });
  };
}

function toQuery(
  tx: Transaction,
  { text, values }: Statement,
): postgres.PendingQuery<postgres.Row[]> {
  return tx.unsafe(text, values as postgres.ParameterOrJSON<never>[], {
    prepare: true,
    simple: false,
  });
}
