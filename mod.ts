/**
 * A PostgreSQL event store, an exactly-once projection runner and a durable event bus.
 *
 * Every call that can fail resolves to a neverthrow `Result` whose error is plain data with a
 * `kind`. Constructors neither throw nor do I/O.
 *
 * @module
 */

// Events
export type {
  Envelope,
  EventOf,
  EventRef,
  EventSchemas,
  Metadata,
  NewEvent,
  StoredEvent,
  Upcasting,
} from "./src/core/event.ts";
export type { Selection, StreamFilter } from "./src/core/selection.ts";
export type { Transaction } from "./src/core/transaction.ts";
export type { Client } from "./src/postgres/query.ts";

// The store
export { type EventStore, eventStore, type EventStoreOptions } from "./src/store/event_store.ts";
export { type CommandError, runCommand } from "./src/store/run_command.ts";
export type {
  Appended,
  AppendError,
  AppendIndeterminate,
  EventIdReused,
  Expectation,
  InvalidEvent,
  SerializationFailure,
  StreamLocked,
  VersionConflict,
  Write,
} from "./src/core/append.ts";
export type {
  CommandOptions,
  CommandRefused,
  DeciderFailed,
  IdempotencyKeyReused,
} from "./src/core/command.ts";
export type { DecidedEvent, Decider } from "./src/core/decider.ts";
export type { EventLog } from "./src/postgres/event_log.ts";
export type { AppendOptions } from "./src/store/appender.ts";
export type { CallerTransaction } from "./src/store/caller_transaction.ts";
export type {
  EventReader,
  LogPage,
  ReadAllOptions,
  ReadError,
  ReadStreamOptions,
  StreamEvents,
} from "./src/store/event_reader.ts";
export type { TransactionAborted, TransactionError } from "./src/store/transactor.ts";

// Existing tables
export {
  eventcoreLayout,
  type Layout,
  type LayoutColumns,
  terraskyeLayout,
} from "./src/core/layout.ts";
export {
  type AdoptedTable,
  adoptTable,
  type AdoptTableOptions,
} from "./src/store/adopt/adopt_table.ts";
export type { AdoptionProgress, MigrationCancelled, TableBusy } from "./src/core/adoption.ts";
export type { AdoptionError, AdoptionOptions } from "./src/store/adopt/migrate_adoption.ts";
export type { RemovalError } from "./src/store/adopt/remove_adoption.ts";
export type { LockOptions } from "./src/store/adopt/with_table_lock.ts";

// Projectors
export {
  type ApplyContext,
  type ApplyDefinition,
  type ApplyProjector,
  type EventContext,
  type Evolved,
  type FoldDefinition,
  type FoldKey,
  type FoldProjector,
  foldProjector,
  type Lanes,
  type Projector,
  projector,
  type ProjectorBase,
  type StatementDefinition,
  type StatementProjector,
  statementProjector,
} from "./src/core/projector.ts";
export { type Statement, statement } from "./src/core/statement.ts";
export type { Decision, Failure, RetryPolicy } from "./src/core/retry.ts";

// Running projectors
export {
  replayProjection,
  type ResetError,
  resetProjection,
} from "./src/projection/reset_projection.ts";
export { type RunOptions, runProjection } from "./src/projection/run_projection.ts";
export type { Halt } from "./src/core/halt.ts";
export type { RunOutcome, RunSettings } from "./src/core/run.ts";

// Operations
export {
  type ProjectionStore,
  projectionStore,
  type ProjectionStoreOptions,
} from "./src/operations/projection_store.ts";
export { readStatus, type StatusOptions } from "./src/operations/read_status.ts";
export { type AbandonError, abandonRebuild } from "./src/operations/rebuild/abandon_rebuild.ts";
export {
  type RebuildOptions,
  rebuildProjection,
} from "./src/operations/rebuild/rebuild_projection.ts";
export {
  type SuperviseError,
  type SuperviseOptions,
  superviseProjections,
} from "./src/operations/supervise/supervise_projections.ts";
export type { DeadLetter, RebuildUnderWay, WhichLetters } from "./src/core/dead_letter.ts";
export type { ProjectorOrName } from "./src/core/operation_checks.ts";
export type {
  Lag,
  LaneStatus,
  ProjectorStatus,
  RunStatus,
  Status,
  SubscriptionStatus,
} from "./src/core/status.ts";
export type { Halted, ProjectorHalt } from "./src/core/supervision.ts";
export type { WaitCancelled, WaitError, WaitTimedOut } from "./src/core/waiting.ts";
export type { DeadLetterPage, DeadLetterQuery } from "./src/operations/dead_letters.ts";
export type { RebuildOutcome } from "./src/operations/rebuild/build_and_swap.ts";
export type {
  RedriveError,
  Redriven,
  RedriveOptions,
} from "./src/operations/redrive_dead_letters.ts";
export type { WaitOptions } from "./src/operations/wait_for.ts";
export type { Outcome } from "./src/postgres/call_user.ts";

// The bus
export { type EventBus, eventBus, type SubscribeError } from "./src/bus/event_bus.ts";
export {
  type Handler,
  type HandlerContext,
  type Middleware,
  type SkipEvent,
  skipEvent,
} from "./src/core/handler.ts";
export type { BusErrors } from "./src/bus/error_feed.ts";
export type { ChangeError } from "./src/bus/subscriptions.ts";
export type {
  AlreadySubscribed,
  BusClosed,
  BusError,
  DeliveryError,
  FilterMismatch,
  LockPoolBusy,
  SubscriptionNotFound,
} from "./src/core/bus_errors.ts";
export type {
  BusOptions,
  StartFrom,
  SubscribeOptions,
  Subscription,
  SubscriptionFailure,
} from "./src/core/subscription.ts";

// Parts for other runners
export { type ClaimError, claimProgress } from "./src/projection/claim_progress.ts";
export { fencedTransaction, type FenceError } from "./src/projection/fenced_transaction.ts";
export {
  type Leader,
  type LeadershipOptions,
  takeLeadership,
} from "./src/projection/take_leadership.ts";
export type { Blocker, Source } from "./src/core/source.ts";
export type { Destination } from "./src/projection/destination.ts";
export type { Lend } from "./src/projection/lender.ts";
export type { LendingError } from "./src/projection/lending_transaction.ts";

// Telemetry
export type { Consumer, Notice, Observer } from "./src/core/observer.ts";

// Errors
export type {
  AccessError,
  AfterCommitFailed,
  ApplicationError,
  CommitIndeterminate,
  ConfigurationError,
  DatabaseError,
  DecodeError,
  DefinitionMismatch,
  ErrorOf,
  IdentityError,
  LeadershipBusy,
  LeadershipLost,
  Mismatch,
  NotMigrated,
  ResetFailed,
  RetryExhausted,
  RunError,
  SchemaTooNew,
  SelectionIdentityMismatch,
  SourceBlocked,
  SourceIdentityMismatch,
  SourceRewound,
} from "./src/core/errors.ts";
