import type postgres from "postgres";

/**
 * A postgres.js transaction that is lent to you. It has your client's transforms and codecs, and
 * no way to end itself: whoever lent it commits or rolls back.
 */
export interface Transaction extends postgres.ISql {
  /** Runs `work` in a savepoint, which is rolled back if it throws. */
  savepoint<Value>(work: (tx: Transaction) => Value | Promise<Value>): Promise<Value>;
  /** The client's options, which an ORM reads. */
  readonly options: postgres.ParsedOptions;
}
