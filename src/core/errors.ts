import type { EventRef } from "./event.ts";
import type { Blocker } from "./source.ts";

/** What every error has. Errors are plain data: tell them apart by `kind`. */
export interface ErrorOf<Kind extends string> {
  /** Which error this is. */
  readonly kind: Kind;
  /** The thing, the cause and the way out. It holds no password and no payload. */
  readonly message: string;
  /** What was thrown or returned underneath, untouched. It may hold a payload. */
  readonly cause?: unknown;
}

/** A name, option, client or table cannot be used as given. */
export type ConfigurationError = ErrorOf<"Configuration">;

/** The schema is missing, or older than this code. */
export type NotMigrated = ErrorOf<"NotMigrated">;

/** A later release has migrated the schema. */
export type SchemaTooNew = ErrorOf<"SchemaTooNew">;

/** The server refused a statement, or could not be reached. */
export interface DatabaseError extends ErrorOf<"Database"> {
  /** The SQLSTATE, or the driver's or the socket's code. */
  readonly code: string;
  /** Whether the same call may succeed later. */
  readonly transient: boolean;
}

/** What any call that reaches the database can give. */
export type AccessError = ConfigurationError | NotMigrated | SchemaTooNew | DatabaseError;

/** The connection was lost around `COMMIT`: all of the transaction committed, or none of it. */
export type CommitIndeterminate = ErrorOf<"CommitIndeterminate">;

/** A stored event does not fit its schema. */
export interface DecodeError extends ErrorOf<"Decode"> {
  /** The event that could not be decoded. */
  readonly event: EventRef;
}

/** The user's code failed on an event, and the decision was Fatal. */
export interface ApplicationError extends ErrorOf<"Application"> {
  /** The event that it failed on. */
  readonly event: EventRef;
}

/** An event failed on every attempt that the retry policy allows. */
export interface RetryExhausted extends ErrorOf<"RetryExhausted"> {
  /** The event that kept failing. */
  readonly event: EventRef;
  /** How often it was tried. */
  readonly attempts: number;
}

/** An after-commit action failed. The commit stands, and the action will not run again. */
export interface AfterCommitFailed extends ErrorOf<"AfterCommitFailed"> {
  /** The committed progress. */
  readonly position: number;
}

/** A projector's `reset` failed. The model and its progress are untouched. */
export type ResetFailed = ErrorOf<"ResetFailed">;

/** Another runner leads this projector. */
export type LeadershipBusy = ErrorOf<"LeadershipBusy">;

/** This runner no longer leads. Its open transaction, if it had one, did not commit. */
export type LeadershipLost = ErrorOf<"LeadershipLost">;

/** An open append kept a batch run from reaching its high-water mark. */
export interface SourceBlocked extends ErrorOf<"SourceBlocked"> {
  /** The open transaction, where the source can tell. */
  readonly blocker: Blocker | null;
}

/** The source no longer holds every event that a consumer has passed. */
export interface SourceRewound extends ErrorOf<"SourceRewound"> {
  /** The consumer's position. */
  readonly position: number;
}

/** Stored progress belongs to something other than what this run was given. */
export interface Mismatch<Kind extends string> extends ErrorOf<Kind> {
  /** What the progress was built with. */
  readonly stored: string;
  /** What this run was given. */
  readonly given: string;
}

/** Progress was built from another source id, or from another store under the same id. */
export type SourceIdentityMismatch = Mismatch<"SourceIdentityMismatch">;

/** Progress was built with another selection id, or with other events under the same id. */
export type SelectionIdentityMismatch = Mismatch<"SelectionIdentityMismatch">;

/** Progress was built by another revision of the projector, or split into other lanes. */
export type DefinitionMismatch = Mismatch<"DefinitionMismatch">;

/** The ways in which stored progress can belong to something else. */
export type IdentityError = SourceIdentityMismatch | SelectionIdentityMismatch | DefinitionMismatch;

/** What a run of a projector can end with. */
export type RunError =
  | AccessError
  | AfterCommitFailed
  | ApplicationError
  | CommitIndeterminate
  | DecodeError
  | IdentityError
  | LeadershipBusy
  | LeadershipLost
  | RetryExhausted
  | SourceBlocked
  | SourceRewound;

/** Builds a {@link ConfigurationError}. */
export function configuration(message: string): ConfigurationError {
  return { kind: "Configuration", message };
}
