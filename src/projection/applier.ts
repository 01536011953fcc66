import type { Result } from "neverthrow";
import type { BatchFailure, Delivery } from "../core/batch.ts";
import type { ConfigurationError, DatabaseError } from "../core/errors.ts";
import type { Lend } from "./lender.ts";

/** What came of applying a batch, before the commit. */
export interface Applied {
  /** How many deliveries from the front took effect: at least one, if there were any. */
  readonly count: number;
  /** What to run once the commit is confirmed, in order. */
  readonly afterCommit: readonly (() => unknown)[];
}

/**
 * Gives events their effect inside an open transaction; the one thing in which the kinds of
 * projector differ. It may stop early once `timeIsUp`. Any `Err` rolls the transaction back, and
 * only a {@link BatchFailure} reaches the error policy.
 */
export type Applier = (
  lend: Lend,
  deliveries: readonly Delivery[],
  timeIsUp: () => boolean,
) => Promise<Result<Applied, BatchFailure | DatabaseError | ConfigurationError>>;
