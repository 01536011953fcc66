import { err, ok, type Result } from "neverthrow";
import { type GenericSchema, getDefault, safeParse } from "valibot";
import type { BatchFailure } from "./batch.ts";
import { describeIssue } from "./describe.ts";
import type { Envelope } from "./event.ts";
import { asResult } from "./outcome.ts";
import type { FoldKey, FoldProjector } from "./projector.ts";

/** A state as it is stored: the input of the `state` schema. */
export type StoredState = Readonly<Record<string, unknown>>;

/** How keys and states are stored. Each function throws on what it cannot keep exactly. */
export interface RowFormat<Id, Row> {
  /** Gives one id to all the keys that name one row. */
  idOf(key: FoldKey): Id;
  /** Stores a state. The row shares nothing with it. */
  write(state: StoredState, before: Row | undefined): Row;
  /** Gives a fresh copy of the state in a row. */
  read(row: Row): unknown;
}

/** One event meeting one row. */
export interface Touch<Id> {
  /** The event's place in its list. */
  readonly index: number;
  /** The key as the projector gave it. */
  readonly key: FoldKey;
  readonly id: Id;
}

/** What one event did to one row. An absent row is `undefined`. */
export interface Change<Id, Row> {
  /** The event's place in its list. */
  readonly index: number;
  readonly id: Id;
  readonly before: Row | undefined;
  readonly after: Row | undefined;
}

const FIRST_ISSUE = { abortEarly: true } as const;

/**
 * Folds events over rows in memory, and gives the rows that changed, with `null` for a deleted
 * one. It changes none of `rows`, and the result is the same as folding one event at a time.
 */
export function fold(
  projector: FoldProjector,
  events: readonly Envelope[],
  rows: ReadonlyMap<FoldKey, StoredState>,
): Result<Map<FoldKey, StoredState | null>, BatchFailure> {
  const format = memoryFormat(projector.state, rows.keys());
  return touchesOf(projector, events, format)
    .andThen((touches) => changesOf(projector, events, touches, rows, format))
    .map((changes) => new Map(changes.map(({ id, after }) => [id, after ?? null])));
}

/** Lists the rows that events touch, in order. An event that names a row twice touches it once. */
export function touchesOf<Id>(
  projector: FoldProjector,
  events: readonly Envelope[],
  format: Pick<RowFormat<Id, unknown>, "idOf">,
): Result<Touch<Id>[], BatchFailure> {
  const touches: Touch<Id>[] = [];
  let index = 0;
  try {
    for (; index < events.length; index++) {
      const keys = projector.key(events[index]);
      if (Array.isArray(keys)) {
        const seen = new Set<Id>();
        for (const key of keys) {
          const id = format.idOf(checkedKey(key));
          if (!seen.has(id)) touches.push({ index, key, id });
          seen.add(id);
        }
      } else if (keys !== undefined && keys !== null) {
        const key = checkedKey(keys);
        touches.push({ index, key, id: format.idOf(key) });
      }
    }
    return ok(touches);
  } catch (cause) {
    return err({ kind: "Failed", index, cause });
  }
}

/**
 * Runs `evolve` for each touch, and lists every change in order. Each state is stored and read
 * back before `evolve` sees it, so nothing can depend on how the events were split into lists.
 */
export function changesOf<Id, Row>(
  projector: FoldProjector,
  events: readonly Envelope[],
  touches: readonly Touch<Id>[],
  rows: ReadonlyMap<Id, Row>,
  format: RowFormat<Id, Row>,
): Result<Change<Id, Row>[], BatchFailure> {
  const changes: Change<Id, Row>[] = [];
  const slots = new Map<Id, { row: Row | undefined; state: unknown }>();
  const stateIn = (row: Row | undefined): unknown =>
    row === undefined ? undefined : parsed(projector.state, format.read(row), "The stored row");
  for (const { index, key, id } of touches) {
    let slot = slots.get(id);
    if (slot === undefined) slots.set(id, slot = { row: rows.get(id), state: undefined });
    try {
      const before = slot.row;
      const state = slot.state ?? stateIn(before);
      // `evolve` may change what it is given, so a state is handed out only once.
      slot.state = undefined;
      const evolved = asResult(projector.evolve(state, events[index], key));
      if (evolved.isErr()) return err({ kind: "Failed", index, cause: evolved.error });
      const next = evolved.value;
      if (next === undefined || next === null && before === undefined) continue;
      slot.row = next === null ? undefined : format.write(checkedState(projector, next), before);
      slot.state = stateIn(slot.row);
      changes.push({ index, id, before, after: slot.row });
    } catch (cause) {
      return err({ kind: "Failed", index, cause });
    }
  }
  return ok(changes);
}

/** The fields of a `state` schema, or `undefined` when it is no object schema. */
export function fieldsOf(state: GenericSchema): Record<string, GenericSchema> | undefined {
  return (state as { entries?: Record<string, GenericSchema> }).entries;
}

/** What is stored for a field: its value as given, or else its schema's default. */
export function valueOrDefault(value: unknown, field: GenericSchema): unknown {
  return value === undefined ? getDefault(field) : value;
}

function checkedKey(key: unknown): FoldKey {
  if (typeof key === "string" || typeof key === "bigint" || Number.isSafeInteger(key)) {
    return key as FoldKey;
  }
  throw new TypeError("key must give strings, bigints or safe integers, or null for no row");
}

function checkedState(projector: FoldProjector, state: unknown): StoredState {
  if (state instanceof Promise) {
    state.catch(() => {});
    throw new TypeError("evolve must not be async: a fold is pure");
  }
  parsed(projector.state, state, "What evolve gave");
  return state as StoredState;
}

function parsed(schema: GenericSchema, state: unknown, what: string): unknown {
  const { success, output, issues } = safeParse(schema, state, FIRST_ISSUE);
  if (success) return output;
  const rule = describeIssue(issues[0], "state");
  throw new TypeError(`${what} does not fit the schema: ${rule}`, { cause: issues });
}

function memoryFormat(
  schema: GenericSchema,
  keys: Iterable<FoldKey>,
): RowFormat<FoldKey, StoredState> {
  // A column takes 1, 1n and "1" as one key. Its first spelling names the row.
  const ids = new Map([...keys].map((key) => [String(key), key]));
  const fields = Object.entries(fieldsOf(schema) ?? {});
  return {
    idOf(key) {
      if (!ids.has(String(key))) ids.set(String(key), key);
      return ids.get(String(key)) ?? key;
    },
    read: (row) => structuredClone(row),
    write: (state) =>
      structuredClone(Object.fromEntries(
        fields.map(([name, field]) => [name, valueOrDefault(state[name], field)])
          .filter(([, value]) => value !== undefined),
      )),
  };
}
