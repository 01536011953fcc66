import type { Result } from "neverthrow";
import type { GenericSchema, InferInput, InferOutput } from "valibot";
import type { Envelope, EventOf, EventSchemas } from "./event.ts";
import type { Decision, Failure } from "./retry.ts";
import type { Selection } from "./selection.ts";
import type { Statement } from "./statement.ts";
import type { Transaction } from "./transaction.ts";

/**
 * Splits a projector into lanes that run side by side. Events with the same key share a lane, and
 * so stay in order. The key is the stream, unless `key` is given.
 */
export interface Lanes<Event = Envelope> {
  /** How many, from 1 to 64. Stored with progress: changing it takes a rebuild or a replay. */
  readonly count: number;
  /** Names the meaning of `key`, and is needed with it. Stored with progress. */
  readonly id?: string;
  /** Gives an event's key. It must be pure. */
  key?(event: Event): string;
}

/** What all kinds of projector have. */
export interface ProjectorBase<Schemas extends EventSchemas, Event> {
  /** Progress is stored under this name. A new name starts from the first event. */
  readonly name: string;
  /** Which streams it takes. */
  readonly selection: Selection;
  /** The event types that it takes, and their schemas. */
  readonly events: Schemas;
  /** Raise it when the model's columns or meaning change, to fence out older code. Default 1. */
  readonly revision?: number;
  /** The model's tables, as SQL names them. Reset empties them, and a rebuild replaces them. */
  readonly tables?: readonly string[];
  /** Replaces decoding by `events`. A throw or an `Err` is a `Decode` error. */
  decode?(envelope: Envelope): Event | Result<Event, unknown>;
  /** Decides what to do when an event fails. Without it, every failure is Fatal. */
  onError?(failure: Failure<NoInfer<Event>>): Decision;
  /** Empties the model, in place of emptying `tables`. */
  reset?(tx: Transaction): unknown;
}

/** What is known about an event's place in the projector's life. */
export interface EventContext {
  /** Whether the projector had already passed this event before a reset or a rebuild. */
  readonly replaying: boolean;
}

/** What `apply` is lent for one event. */
export interface ApplyContext extends EventContext {
  /** The destination transaction. It rejects every query once `apply` has ended. */
  readonly tx: Transaction;
  /** Queues an action for after the commit. It runs at most once, and never after a rollback. */
  readonly afterCommit: (action: () => unknown) => void;
}

/** What {@link projector} takes. */
export interface ApplyDefinition<Schemas extends EventSchemas, Event, Returned = unknown>
  extends ProjectorBase<Schemas, Event> {
  /** Splits the work. */
  readonly lanes?: Lanes<NoInfer<Event>>;
  /** Writes an event's effect through `tx`. It fails by throwing, rejecting or giving an `Err`. */
  apply(event: NoInfer<Event>, context: ApplyContext): Returned;
}

/** What {@link statementProjector} takes. */
export interface StatementDefinition<Schemas extends EventSchemas, Event>
  extends ProjectorBase<Schemas, Event> {
  /** Splits the work. */
  readonly lanes?: Lanes<NoInfer<Event>>;
  /** Gives an event's effect as SQL, to run in order. It must be pure. */
  statements(
    event: NoInfer<Event>,
    context: EventContext,
  ): readonly Statement[] | Result<readonly Statement[], unknown>;
}

/** A value of a fold's key column. */
export type FoldKey = string | number | bigint;

/** What `evolve` gives: the new state, `null` to delete the row, or `undefined` for no change. */
export type Evolved<State> = State | null | undefined;

/** What {@link foldProjector} takes. */
export interface FoldDefinition<
  Schemas extends EventSchemas,
  Event,
  State extends GenericSchema = GenericSchema,
  Key extends FoldKey = FoldKey,
  Next = InferInput<State>,
> extends ProjectorBase<Schemas, Event> {
  /** The table, as SQL names it. It has one row for each key. */
  readonly table: string;
  /** The column that holds the key. It must be unique by itself. */
  readonly keyColumn: string;
  /** A valibot object schema of the other columns that the fold keeps. */
  readonly state: State;
  /** Splits the work by `key`. An event whose keys fall in different lanes halts the run. */
  readonly lanes?: { readonly count: number };
  /** Gives the keys of the rows that an event touches: none, one or several. It must be pure. */
  key(event: NoInfer<Event>): Key | readonly Key[] | null | undefined;
  /** Gives a row's state after an event; `state` is `undefined` without a row. It must be pure. */
  evolve(
    state: InferOutput<State> | undefined,
    event: NoInfer<Event>,
    key: NoInfer<Key>,
  ): Evolved<Next> | Result<Evolved<Next>, unknown>;
}

/** A projector that writes through a lent transaction. */
export interface ApplyProjector<Event = Envelope> extends ApplyDefinition<EventSchemas, Event> {
  /** Which kind of projector this is. */
  readonly kind: "apply";
}

/** A projector that gives its SQL as data. */
export interface StatementProjector<Event = Envelope>
  extends StatementDefinition<EventSchemas, Event> {
  /** Which kind of projector this is. */
  readonly kind: "statements";
}

/** A projector that folds events into the rows of one table. */
export interface FoldProjector<
  Event = Envelope,
  State extends GenericSchema = GenericSchema,
  Key extends FoldKey = FoldKey,
> extends FoldDefinition<EventSchemas, Event, State, Key> {
  /** Which kind of projector this is. */
  readonly kind: "fold";
}

/** Any kind of projector. All run on the one runner. */
export type Projector<Event = Envelope> =
  | ApplyProjector<Event>
  | StatementProjector<Event>
  | FoldProjector<Event>;

/**
 * Makes a returned array of queries, which nothing would run, a compile error.
 *
 * @internal
 */
export type RunsItsQueries<Returned> = Awaited<Returned> extends readonly (infer Item)[]
  ? unknown extends Item ? unknown
  : [Extract<Item, PromiseLike<unknown>>] extends [never] ? unknown
  : { readonly apply: "Queries in an array never run: await each, or return tx.batch([…])" }
  : unknown;

/** Defines a projector whose `apply` writes through the transaction that also moves progress. */
export function projector<
  Schemas extends EventSchemas,
  Event extends Envelope = EventOf<Schemas>,
  Returned = unknown,
>(
  definition: ApplyDefinition<Schemas, Event, Returned> & NoInfer<RunsItsQueries<Returned>>,
): ApplyProjector<NoInfer<Event>> {
  return { ...definition, kind: "apply" };
}

/** Defines a projector from a pure function of events to SQL, which the runner pipelines. */
export function statementProjector<
  Schemas extends EventSchemas,
  Event extends Envelope = EventOf<Schemas>,
>(definition: StatementDefinition<Schemas, Event>): StatementProjector<NoInfer<Event>> {
  return { ...definition, kind: "statements" };
}

/** A type in whose place the compiler leaves `"open"` as `"open"`, at any depth. */
export type Literals =
  | ""
  | 0
  | 0n
  | true
  | [Literals]
  | readonly Literals[]
  | { readonly [field: string]: Literals };

/**
 * The input of a `state` schema. The compiler reads what `evolve` returns before it has settled on
 * the schema, and would widen a picklist's `"open"` to `string`. {@link Literals} stands in until
 * then: the first for a bare state, the second for one inside `ok(…)`.
 *
 * @internal
 */
export type StateInput<State extends GenericSchema> =
  | ([State] extends [never] ? Literals : never)
  | (unknown extends InferInput<State> ? Literals : InferInput<State>);

/** Defines a projector from a pure fold. The runner reads and writes its rows once for a page. */
export function foldProjector<
  Schemas extends EventSchemas,
  State extends GenericSchema,
  Key extends FoldKey,
  Event extends Envelope = EventOf<Schemas>,
>(
  definition: FoldDefinition<Schemas, Event, State, Key, StateInput<State>>,
): FoldProjector<NoInfer<Event>, NoInfer<State>, NoInfer<Key>> {
  return { tables: [definition?.table], ...definition, kind: "fold" };
}
