import type { Result } from "neverthrow";
import { destinationComponent } from "../../migrations/destination/mod.ts";
import type { WhichLetters } from "../core/dead_letter.ts";
import type { AccessError, DecodeError, NotMigrated } from "../core/errors.ts";
import type { ProjectorOrName } from "../core/operation_checks.ts";
import type { Projector } from "../core/projector.ts";
import type { WaitError } from "../core/waiting.ts";
import { DEFAULT_SCHEMA, migrate, schemaGuard } from "../postgres/migrate.ts";
import type { Client } from "../postgres/query.ts";
import type { Destination } from "../projection/destination.ts";
import {
  type DeadLetterPage,
  type DeadLetterQuery,
  discardDeadLetters,
  listDeadLetters,
} from "./dead_letters.ts";
import {
  redriveDeadLetters,
  type RedriveError,
  type Redriven,
  type RedriveOptions,
} from "./redrive_dead_letters.ts";
import { waitFor, type WaitOptions } from "./wait_for.ts";

/** What {@link projectionStore} takes. */
export interface ProjectionStoreOptions {
  /** The schema for progress and dead letters. Default `"tidemark"`. */
  readonly schema?: string;
}

/** A destination: the database that projectors write to, and what it knows of them. */
export interface ProjectionStore extends Destination {
  /** Installs or upgrades its tables, atomically. Safe to call at every start, from many at once. */
  migrate(): Promise<Result<void, Exclude<AccessError, NotMigrated>>>;
  /**
   * Resolves once every lane of a projector has committed through an append's position, whichever
   * process runs it and whether or not it takes that event. It fails early, as `Halted`, when the
   * projector has halted short of it. All waits on one destination share one query.
   */
  waitFor(
    projector: ProjectorOrName,
    position: number,
    options?: WaitOptions,
  ): Promise<Result<void, WaitError>>;
  /** Gives a page of the events that a projector skipped, in position order. */
  listDeadLetters(
    projector: ProjectorOrName,
    options?: DeadLetterQuery,
  ): Promise<Result<DeadLetterPage, AccessError | DecodeError>>;
  /** Forgets skipped events, and gives how many. A replay or a rebuild still tries them again. */
  discardDeadLetters(
    projector: ProjectorOrName,
    which: WhichLetters,
  ): Promise<Result<number, AccessError>>;
  /**
   * Applies skipped events, each exactly once, taking turns with the running projector. They arrive
   * out of stream order. `onError` is not asked: a letter that fails again stays, with the new error.
   */
  redriveDeadLetters(
    projector: Projector,
    which: WhichLetters,
    options?: RedriveOptions,
  ): Promise<Result<Redriven, RedriveError>>;
}

/** Makes a destination on the database that holds your read models. It does no I/O yet. */
export function projectionStore(
  sql: Client,
  options: ProjectionStoreOptions = {},
): ProjectionStore {
  const { schema = DEFAULT_SCHEMA } = options;
  const guard = schemaGuard(sql, schema, [destinationComponent]);
  const destination: Destination = { sql, schema, ready: () => guard() };
  return {
    ...destination,
    migrate: () => migrate(sql, schema, [destinationComponent]),
    waitFor: waitFor(destination),
    listDeadLetters: (...given) => listDeadLetters(destination, ...given),
    discardDeadLetters: (...given) => discardDeadLetters(destination, ...given),
    redriveDeadLetters: (...given) => redriveDeadLetters(destination, ...given),
  };
}
