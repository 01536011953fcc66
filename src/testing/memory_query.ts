import type { Statement } from "../core/statement.ts";

/** The rows that a query gives. */
export type Rows = readonly Readonly<Record<string, unknown>>[];

/** What a query or a fragment was made of, and what has become of it. */
export interface Draft {
  readonly strings: readonly string[];
  readonly args: readonly unknown[];
  /** Whether its text already holds `$1`, `$2`, … for its values. */
  readonly numbered?: boolean;
  /** Whether it was sent, by itself or inside another. */
  used?: boolean;
}

const drafts = new WeakMap<object, Draft>();

/** Finds the draft behind a query or a fragment. */
export function draftOf(value: unknown): Draft | undefined {
  return drafts.get(value as object);
}

/** Makes SQL text that goes into a query as it is. */
export function rawSql(text: string): object {
  const fragment = {};
  drafts.set(fragment, { strings: [text], args: [] });
  return fragment;
}

/** Makes a promise that does nothing until something asks for its result, as the driver's do. */
export function lazy<Value>(start: () => Promise<Value>): Promise<Value> {
  let started: Promise<Value> | undefined;
  const run = (): Promise<Value> => started ??= start();
  const promise: Promise<Value> & { execute(): unknown } = {
    then: (onDone, onFail) => run().then(onDone, onFail),
    catch: (onFail) => run().catch(onFail),
    finally: (onEnd) => run().finally(onEnd),
    execute: () => (run().catch(() => {}), promise),
    [Symbol.toStringTag]: "Query",
  };
  return promise;
}

/** Makes a query that is given to `send` when it is awaited. `build` makes a related one. */
export function memoryQuery(
  draft: Draft,
  send: (draft: Draft) => Promise<Rows>,
  build: (draft: Draft) => object,
): object {
  let shape = (row: Rows[number]): unknown => row;
  const query = lazy(async () => {
    const rows = await send(draft);
    return Object.defineProperty(rows.map(shape), "count", { value: rows.length });
  });
  drafts.set(query, draft);
  const unchanged = (): object => query;
  return Object.assign(query, {
    simple: unchanged,
    signal: unchanged,
    parsers: unchanged,
    transform: unchanged,
    values: () => (shape = Object.values, query),
    forEach: async (each: (row: unknown) => void) => (await query).forEach((row) => each(row)),
    join(items: readonly unknown[]) {
      const kept = items.filter((item) => item !== false && item !== null && item !== undefined);
      const args = kept.flatMap((item) => [query, item]).slice(1);
      const joined = build({ strings: Array(args.length + 1).fill(" "), args });
      return Object.assign(joined, { length: kept.length });
    },
  });
}

/** Writes a draft out with its fragments in place, and tells `visit` of each draft on the way. */
export function render(draft: Draft, visit?: (draft: Draft) => void): Statement {
  const values = draft.numbered ? [...draft.args] : [];
  const textOf = (draft: Draft): string => {
    visit?.(draft);
    return draft.strings.reduce((text, part, at) => text + fill(draft.args[at - 1]) + part);
  };
  const fill = (value: unknown): string => {
    if (Array.isArray(value) && draftOf(value[0])) return ` ${value.map(fill).join(" ")}`;
    const inner = draftOf(value);
    return inner === undefined ? `$${values.push(value)}` : textOf(inner);
  };
  return { text: textOf(draft), values };
}
