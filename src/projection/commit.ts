import { ok } from "neverthrow";
import { type Batch, cursorAfter } from "../core/batch.ts";
import { quote } from "../core/describe.ts";
import type { Progress } from "../core/progress.ts";
import type { Action, Happened } from "../core/run.ts";
import { identifier, query } from "../postgres/query.ts";
import { runAfterCommit } from "./after_commit.ts";
import type { Applied, Applier } from "./applier.ts";
import { fencedTransaction } from "./fenced_transaction.ts";
import { blameDatabase } from "./lending_transaction.ts";
import type { Leader } from "./take_leadership.ts";

/** A transaction takes on no further event after this long, so that its locks stay brief. */
const TRANSACTION_MS = 250;

/** Applies a batch and moves progress past it, in one fenced transaction. */
export async function commitBatch(
  leader: Leader,
  applier: Applier,
  progress: Progress,
  batch: Batch,
  signal: AbortSignal | undefined,
): Promise<Happened> {
  const { name } = leader.projector;
  let applied: Applied = { count: 0, afterCommit: [] };
  const committed = await fencedTransaction(leader, progress, async (lend) => {
    if (batch.deliveries.length === 0) return ok(batch.end);
    const deadline = performance.now() + TRANSACTION_MS;
    const timeIsUp = (): boolean => signal?.aborted === true || performance.now() > deadline;
    const result = await applier(lend, batch.deliveries, timeIsUp);
    return result.map((done) => cursorAfter(batch, (applied = done).count));
  });
  if (committed.isErr()) {
    const { error } = committed;
    if (error.kind === "Failed" && batch.deliveries.length > 0) return { ...error, batch };
    return { kind: "Trouble", error: blameDatabase(`move projector ${quote(name)} on`, error) };
  }
  const { cursor } = committed.value;
  const afterCommit = await runAfterCommit(name, cursor.position, applied.afterCommit);
  return { kind: "Committed", cursor, processed: applied.count, skipped: 0, afterCommit };
}

/** Records a dead letter and moves progress past its event, in one fenced transaction. */
export async function commitSkip(
  leader: Leader,
  progress: Progress,
  { stored, replaying, error, attempts, end }: Extract<Action, { kind: "Skip" }>,
): Promise<Happened> {
  const { name } = leader.projector;
  const { position, id, stream, version, type, data, metadata, recordedAt } = stored;
  const committed = await fencedTransaction(leader, progress, async (lend) => {
    const recorded = await lend((tx) =>
      query(
        tx,
        `insert into ${identifier(leader.destination.schema)}.dead_letters (projector, position,
           event_id, stream, version, type, data, metadata, recorded_at, replaying, error, attempts)
         values ($1, $2::bigint, $3, $4, $5::bigint, $6, $7, $8, to_timestamp($9::float8 / 1000),
           $10::boolean, $11, $12::int)`,
        [name, position, id, stream, version, type, data, metadata, recordedAt]
          .concat(`${replaying}`, error.message, attempts),
      )
    );
    return recorded.map(() => end);
  });
  return committed.match<Happened>(
    () => ({ kind: "Committed", cursor: end, processed: 0, skipped: 1 }),
    (error) => ({ kind: "Trouble", error: blameDatabase("record a dead letter", error) }),
  );
}
