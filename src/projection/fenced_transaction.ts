import { err, type Result } from "neverthrow";
import { quote } from "../core/describe.ts";
import type { ConfigurationError, LeadershipLost } from "../core/errors.ts";
import { advance, type Progress } from "../core/progress.ts";
import type { Cursor } from "../core/source.ts";
import { codeOf, databaseError } from "../postgres/database_error.ts";
import { identifier, query } from "../postgres/query.ts";
import type { Lend } from "./lender.ts";
import { type LendingError, lendingTransaction } from "./lending_transaction.ts";
import { type Leader, leadershipLost } from "./take_leadership.ts";

/** How a fenced transaction can fail, besides by what its work gives. */
export type FenceError = LendingError | LeadershipLost | ConfigurationError;

const FENCE_CLOSED = "TM100";
const ALREADY_FAILED = "25P02";

/**
 * Commits what `work` writes together with progress moving to the cursor that it gives, or commits
 * neither. It opens by proving that the leader's term stands and that `progress` is current, so a
 * runner that was replaced can never commit. After `CommitIndeterminate` the term is over: the next
 * one finds out from its progress what happened.
 */
export async function fencedTransaction<Failure>(
  leader: Leader,
  progress: Progress,
  work: (lend: Lend) => Promise<Result<Cursor, Failure>>,
): Promise<Result<Progress, Failure | FenceError>> {
  const { projector: { name }, connection } = leader;
  const schema = identifier(leader.destination.schema);
  const doing = `move projector ${quote(name)} on`;
  const fence = [name, leader.lane, leader.term, progress.generation, progress.cursor.position];
  const fenceParameters = "$1, $2::int, $3::uuid, $4::uuid, $5::bigint";
  let closing: Promise<unknown> | undefined;

  const result = await lendingTransaction<Progress, Failure | FenceError>(
    connection,
    doing,
    async (sql, lend) => {
      const [{ xact }] = await query(
        sql,
        `select ${schema}.open_fence(${fenceParameters}) as xact`,
        fence,
      );
      if (xact === null) return err(leadershipLost(name));
      const worked = await work(lend);
      return worked.andThen((to) => advance(progress, to)).andTee(({ cursor }) => {
        // Not awaited, to save a round trip: if it raises, the COMMIT behind it rolls back.
        closing = query(
          sql,
          `select ${schema}.close_fence(
             ${fenceParameters}, $6::xid8, $7::bigint, $8, $9::bigint, $10)`,
          [...fence, xact, cursor.position, cursor.eventId, cursor.count, cursor.epoch],
        ).then(() => undefined, (cause) => cause);
      });
    },
  );

  const refusal = await closing;
  const error = result.isErr() ? result.error as FenceError : undefined;
  if (error?.kind === "CommitIndeterminate" || error === undefined && refusal === undefined) {
    return result;
  }
  if (connection.lost.aborted || codeOf(refusal) === FENCE_CLOSED) {
    return err(leadershipLost(name, refusal ?? error?.cause));
  }
  // A loan swallowed an error that the driver does not pass on to a savepoint, such as a COPY's.
  if (codeOf(refusal) === ALREADY_FAILED) {
    return err({ kind: "Failed", index: undefined, cause: refusal });
  }
  return refusal === undefined ? result : err(databaseError(doing, refusal));
}
