import { setImmediate } from "node:timers/promises";
import { err, ok, type Result } from "neverthrow";
import type postgres from "postgres";
import type { Delivery } from "../core/batch.ts";
import type { StatementProjector } from "../core/projector.ts";
import { statementsOf } from "../core/statements_of.ts";
import type { Transaction } from "../core/transaction.ts";
import type { Applier } from "./applier.ts";

/** What failed first, and the delivery that it belongs to, if that is known. */
interface Fault {
  readonly index: number | undefined;
  readonly cause: unknown;
}

const FIRST_PIPELINE_EVENTS = 250;
const BURST_EVENTS = 100;
const PREPARED = { prepare: true, simple: false } as const;

/** Gives the {@link Applier} that pipelines a projector's statements. */
export function statementApplier(projector: StatementProjector): Applier {
  // A pipeline cannot be cut short once sent, so its length follows how long the last one took.
  let limit = FIRST_PIPELINE_EVENTS;
  return async (lend, deliveries, timeIsUp) => {
    const count = Math.min(deliveries.length, limit);
    const sent = await lend((tx) => pipeline(tx, projector, deliveries.slice(0, count)));
    if (timeIsUp()) limit = Math.ceil(count / 2);
    else if (count === limit) limit *= 2;
    return sent.map(() => ({ count, afterCommit: [] }))
      .mapErr((error) => error.kind === "Failed" ? { ...error, ...error.cause as Fault } : error);
  };
}

// It sends in bursts, so that the server runs one while the next is being built.
async function pipeline(
  tx: Transaction,
  projector: StatementProjector,
  deliveries: readonly Delivery[],
): Promise<Result<void, Fault>> {
  const bursts: Promise<unknown>[] = [];
  let refused: Fault | undefined;
  for (let index = 0; index < deliveries.length && !refused;) {
    if (index > 0) await setImmediate();
    const queries: postgres.PendingQuery<postgres.Row[]>[] = [];
    const owners: number[] = [];
    for (const end = Math.min(index + BURST_EVENTS, deliveries.length); index < end; index++) {
      const made = statementsOf(projector, deliveries[index]);
      if (made.isErr()) return err({ index, cause: made.error });
      for (const { text, values } of made.value) {
        queries.push(tx.unsafe(text, values as postgres.ParameterOrJSON<never>[], PREPARED));
        owners.push(index);
      }
    }
    // The driver marks the error of a batch with the place of the query that caused it.
    bursts.push(
      tx.batch(queries).then(
        () => {},
        (cause) => refused ??= { index: owners[cause?.index], cause },
      ),
    );
  }
  await Promise.all(bursts);
  return refused === undefined ? ok() : err(refused);
}
