import type postgres from "postgres";

/**
 * A postgres.js 4 query from the inside. The driver's documented API has no way to see a query
 * between being built and being sent.
 */
export interface DriverQuery {
  /** The finished SQL. Reading it throws when a value cannot be sent. */
  readonly text: string;
  readonly strings: readonly string[];
  readonly args: readonly unknown[];
  /** The queries of a batch. */
  readonly parts?: readonly DriverQuery[];
  /** Whether anything has asked for its result. */
  readonly executed: boolean;
  /** What the query gives itself to, a microtask after it is first awaited. */
  handler: (query: DriverQuery) => void;
  reject(cause: unknown): void;
  /** `then` without the cost of a stack trace. */
  watch(onDone: () => void, onFail: (cause: unknown) => void): Promise<void>;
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
  const { types, typed, identifier, json } = scope;
  return Object.assign(tx, {
    types,
    typed,
    identifier,
    json,
    unsafe: intercepted(scope.unsafe),
    batch: intercepted(scope.batch),
    file: intercepted(scope.file),
    notify: async (channel: string, payload: string) =>
      await tx`select pg_notify(${channel}, ${String(payload)})`,
  });
}

/** The SQL of each query that neither ran nor went, as a fragment, into one that did. */
export function unrun(queries: readonly DriverQuery[]): string[] {
  if (queries.every(({ executed }) => executed)) return [];
  const used = new Set<unknown>(queries.filter(({ executed }) => executed));
  // A set's iteration takes in what is added on the way.
  for (const value of used) {
    for (const part of isQuery(value) ? value.args : Object.values(value as object)) {
      if (typeof part === "object" && part !== null && !ArrayBuffer.isView(part)) used.add(part);
    }
  }
  return queries.filter((query) => !used.has(query)).map(sqlOf);
}

function sqlOf(query: DriverQuery): string {
  if (query.parts !== undefined) return query.parts.map(sqlOf).join(";");
  const fill = (value: unknown): string => isQuery(value) ? sqlOf(value) : "$1";
  return query.strings.map((text, at) => at === 0 ? text : fill(query.args[at - 1]) + text).join(
    "",
  );
}

function through(hooks: QueryHooks, send: DriverQuery["handler"]): DriverQuery["handler"] {
  // The driver keeps its options on the handler.
  return Object.assign((query: DriverQuery) => {
    hooks.started(query);
    try {
      hooks.admit(query);
    } catch (cause) {
      return query.reject(cause);
    }
    send(query);
  }, send);
}

function isQuery(value: unknown): value is DriverQuery {
  return value instanceof Promise && "handler" in value;
}
