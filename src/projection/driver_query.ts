import { readFile } from "node:fs/promises";
import type postgres from "postgres";
import { classifySql } from "../core/sql_text.ts";

/**
 * A postgres.js 4 query from the inside. The driver's documented API has no way to see a query
 * between being built and being sent.
 */
export interface DriverQuery {
  /** The finished SQL. Reading it fixes it, and throws when a value cannot be sent. */
  readonly text: string;
  /** Empty for a batch, and for a file until it is read. */
  strings: readonly string[];
  readonly args: readonly unknown[];
  /** The queries of a batch. */
  readonly parts?: readonly DriverQuery[];
  /** Whether anything has asked for its result. */
  readonly executed: boolean;
  /** Set on a cursor. */
  readonly cursorRows?: number;
  /** Set on a COPY, whose result is a stream. */
  readonly streaming?: boolean;
  /** What the query gives itself to, a microtask after it is first awaited. */
  handler: (query: DriverQuery) => void;
  resolve(result: unknown): void;
  reject(cause: unknown): void;
  /** `then` without the cost of a stack trace. */
  watch(onDone: (result: unknown) => void, onFail: (cause: unknown) => void): Promise<void>;
}

/** Sees each query of a transaction. */
export interface QueryHooks {
  /** A query or a fragment was made. */
  readonly built: (query: DriverQuery) => void;
  /** A query is about to be sent. A throw rejects it instead. */
  readonly admit: (query: DriverQuery) => void;
  /** A query was asked for. */
  readonly started: (query: DriverQuery) => void;
}

type Builder = (...args: unknown[]) => unknown;

/** Gives the querying half of a transaction, with every query passing through the hooks. */
export function interceptQueries(scope: postgres.ISql, hooks: QueryHooks): postgres.ISql {
  let send: DriverQuery["handler"] | undefined;
  let handler: DriverQuery["handler"];
  const intercepted = (build: unknown): Builder => (...args) => {
    const made = (build as Builder)(...args);
    if (!isQuery(made)) return made;
    if (made.handler !== send) handler = through(hooks, send = made.handler);
    made.handler = handler;
    hooks.built(made);
    return made;
  };
  const tx = intercepted(scope) as unknown as postgres.ISql;
  // The driver would read the file after the hooks had seen its query, still empty.
  const file = (path: string, ...args: unknown[]): DriverQuery => {
    const made = (scope.file as Builder)(path, ...args) as DriverQuery;
    const plain = (scope.unsafe("") as unknown as DriverQuery).handler;
    made.handler = Object.assign((query: DriverQuery) => {
      hooks.started(query);
      readFile(path, "utf8").then((text) => {
        query.strings = [text.replace(/^\ufeff/, "")];
        sendIfAdmitted(hooks, plain, query);
      }, (cause) => query.reject(cause));
    }, plain);
    hooks.built(made);
    return made;
  };
  const { types, typed, identifier, json } = scope;
  return Object.assign(tx, {
    types,
    typed,
    identifier,
    json,
    unsafe: intercepted(scope.unsafe),
    batch: intercepted(scope.batch),
    file,
    notify: async (channel: string, payload: string) =>
      await tx`select pg_notify(${channel}, ${String(payload)})`,
  });
}

/** Calls back when a query ends, and resolves after that. */
export function watchQuery(
  query: DriverQuery,
  onDone: (result: unknown) => void,
  onFail: (cause: unknown) => void,
): Promise<void> {
  if (query.cursorRows === undefined) return query.watch(onDone, onFail);
  // A cursor that is iterated settles the iterator's promises, and never its own.
  const { resolve, reject } = query;
  return new Promise((done, fail) => {
    query.resolve = (result) => (done(result), resolve.call(query, result));
    query.reject = (cause) => (fail(cause), reject.call(query, cause));
  }).then(onDone, onFail);
}

/** Whether a query that may write neither ran nor went, as a fragment, into one that did. */
export function hasUnrunWrite(queries: readonly DriverQuery[]): boolean {
  if (queries.every(({ executed }) => executed)) return false;
  const used = new Set<unknown>(queries.filter(({ executed }) => executed));
  // A set's iteration takes in what is added on the way.
  for (const value of used) {
    for (const part of isQuery(value) ? value.args : Object.values(value as object)) {
      if (typeof part === "object" && part !== null && !ArrayBuffer.isView(part)) used.add(part);
    }
  }
  return queries.some((query) => !used.has(query) && mayWrite(query));
}

function mayWrite(query: DriverQuery): boolean {
  if (query.parts !== undefined) return query.parts.some(mayWrite);
  return query.strings.length === 0 || classifySql(sqlOf(query)) !== "other";
}

function sqlOf(query: DriverQuery): string {
  const fill = (value: unknown): string => isQuery(value) ? sqlOf(value) : "$1";
  return query.strings.map((text, at) => at === 0 ? text : fill(query.args[at - 1]) + text).join(
    "",
  );
}

function through(hooks: QueryHooks, send: DriverQuery["handler"]): DriverQuery["handler"] {
  // The driver keeps its options on the handler.
  return Object.assign((query: DriverQuery) => {
    hooks.started(query);
    sendIfAdmitted(hooks, send, query);
  }, send);
}

function sendIfAdmitted(hooks: QueryHooks, send: DriverQuery["handler"], query: DriverQuery): void {
  try {
    hooks.admit(query);
  } catch (cause) {
    return query.reject(cause);
  }
  send(query);
}

function isQuery(value: unknown): value is DriverQuery {
  return value instanceof Promise && "handler" in value;
}
