import { err, ok, type Result } from "neverthrow";
import type { AccessError } from "../core/errors.ts";
import type { Consumer, Observer } from "../core/observer.ts";
import type { ApplyProjector, Projector } from "../core/projector.ts";
import { MISUSE } from "../core/sql_text.ts";
import { callUser, observed } from "../postgres/call_user.ts";
import type { Queryable } from "../postgres/query.ts";
import type { Applier } from "./applier.ts";
import { foldApplier } from "./fold/fold_applier.ts";
import { statementApplier } from "./statement_applier.ts";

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
