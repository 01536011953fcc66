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
  Upcasting,
} from "./src/core/event.ts";
export type { Selection, StreamFilter } from "./src/core/selection.ts";
export type { Transaction } from "./src/core/transaction.ts";

// The store
export { type EventStore, eventStore, type EventStoreOptions } from "./src/store/event_store.ts";
export { runCommand } from "./src/store/run_command.ts";
export type { Decider } from "./src/core/decider.ts";

// Projectors
export {
  type ApplyContext,
  type ApplyProjector,
  type FoldProjector,
  foldProjector,
  type Projector,
  projector,
  type StatementProjector,
  statementProjector,
} from "./src/core/projector.ts";
export { type Statement, statement } from "./src/core/statement.ts";
export type { Decision, Failure, RetryPolicy } from "./src/core/retry.ts";

// Running them
export { type ProjectionStore, projectionStore } from "./src/operations/projection_store.ts";
export { type RunOptions, runProjection } from "./src/projection/run_projection.ts";
export { replayProjection, resetProjection } from "./src/projection/reset_projection.ts";
export type { RunOutcome } from "./src/core/run.ts";

// Parts for other runners
export type { Source } from "./src/core/source.ts";
export type { Destination } from "./src/projection/destination.ts";
export { type Leader, takeLeadership } from "./src/projection/take_leadership.ts";
export { claimProgress } from "./src/projection/claim_progress.ts";
export { fencedTransaction } from "./src/projection/fenced_transaction.ts";

// The bus
export { type EventBus, eventBus } from "./src/bus/event_bus.ts";
export { type Handler, type Middleware, skipEvent } from "./src/core/handler.ts";

// Telemetry
export type { Consumer, Notice, Observer } from "./src/core/observer.ts";

// Errors
export type { RunError } from "./src/core/errors.ts";

// Existing tables
export {
  type AdoptedTable,
  adoptTable,
  type AdoptTableOptions,
} from "./src/store/adopt/adopt_table.ts";
export type { AdoptionError, AdoptionOptions } from "./src/store/adopt/migrate_adoption.ts";
export type { AdoptionProgress } from "./src/core/adoption.ts";
export { eventcoreLayout, type Layout, terraskyeLayout } from "./src/core/layout.ts";
