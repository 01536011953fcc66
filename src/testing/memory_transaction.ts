import { setImmediate } from "node:timers/promises";
import { err, ok, type Result } from "neverthrow";
import { classifySql, MISUSE } from "../core/sql_text.ts";
import type { Statement } from "../core/statement.ts";
import type { Transaction } from "../core/transaction.ts";
import {
  type Draft,
  draftOf,
  lazy,
  memoryQuery,
  rawSql,
  render,
  type Rows,
} from "./memory_query.ts";
import { settle } from "./settle.ts";

/** Stands in for the server. A throw or a rejection is an SQL error. */
export type Server = (statement: Statement) => Rows | void | Promise<Rows | void>;

/** The transaction, or one savepoint in it. */
interface Scope {
  undone?: boolean;
  /** An error that fails the scope even if the borrower catches it. */
  fault?: { readonly cause: unknown };
}

/**
 * Lends `use` a transaction that records, and gives the statements that no savepoint undid. It
 * fails wherever the real one does; `onLate` hears of a use after the loan's end.
 */
export async function lendInMemory(
  use: (tx: Transaction) => unknown,
  server: Server,
  onLate: (cause: Error) => void,
): Promise<Result<readonly Statement[], unknown>> {
  const outermost: Scope = {};
  const sent: Statement[] = [];
  const built: Draft[] = [];
  let running = 0;
  let over = false;

  async function during<Value>(work: () => Promise<Value>): Promise<Value> {
    if (over) {
      const cause = new Error(MISUSE.late);
      onLate(cause);
      throw cause;
    }
    running++;
    return await work().finally(() => running--);
  }

  async function send(scope: Scope, draft: Draft): Promise<Rows> {
    try {
      const statement = render(draft, (part) => part.used = true);
      if (classifySql(statement.text) === "control") {
        throw (outermost.fault ??= { cause: new Error(MISUSE.control) }).cause;
      }
      if (scope.undone) throw new Error("The transaction has ended");
      const recorded = sendable(statement);
      sent.push(recorded);
      // A reply takes a turn of the event loop, as one from a server would.
      await setImmediate();
      return await server(recorded) ?? [];
    } catch (cause) {
      scope.fault ??= { cause };
      throw cause;
    }
  }

  function open(scope: Scope): Transaction {
    const run = (draft: Draft): Promise<Rows> => during(() => send(scope, draft));
    const build = (draft: Draft): object => (built.push(draft), memoryQuery(draft, run, build));
    const tx = (first: unknown, ...rest: unknown[]): unknown =>
      Array.isArray(first) && "raw" in first
        ? build({ strings: first, args: rest })
        : helper(first, rest.flat() as string[]);
    const savepoint = (work: (tx: Transaction) => unknown): Promise<unknown> =>
      during(async () => {
        const inner: Scope = {};
        const mark = sent.length;
        try {
          const returned = work(open(inner));
          const value = await (Array.isArray(returned) ? Promise.all(returned) : returned);
          if (inner.fault !== undefined) throw inner.fault.cause;
          return value;
        } catch (cause) {
          sent.length = mark;
          inner.undone = true;
          throw cause;
        }
      });
    const asGiven = (value: unknown): unknown => value;
    return Object.assign(tx, {
      savepoint,
      begin: savepoint,
      unsafe: (text: string, args: unknown) =>
        build({ strings: [text], args: Array.isArray(args) ? args : [], numbered: true }),
      batch: (queries: readonly unknown[]) => lazy(() => Promise.all(queries)),
      notify: (channel: string, payload: string) =>
        run({ strings: ["select pg_notify(", ", ", ")"], args: [channel, payload] }),
      identifier: (...parts: string[]) => rawSql(parts.map(quoted).join(".")),
      json: asGiven,
      typed: asGiven,
      types: asGiven,
      options: { parsers: {}, serializers: {} },
    }) as unknown as Transaction;
  }

  const result = await settle(() => use(open(outermost)));
  // Work that was started and not awaited is still this loan's, and so is what follows from it.
  while (running > 0) await setImmediate();
  over = true;
  if (result.isErr()) return err(result.error);
  if (outermost.fault !== undefined) return err(outermost.fault.cause);
  const forgot = built.some((draft) => !draft.used && classifySql(render(draft).text) !== "other");
  return forgot ? err(new Error(MISUSE.unrun)) : ok(sent);
}

/** Checks a statement's values as the driver would, and copies them as sending them would. */
function sendable({ text, values }: Statement): Statement {
  if (values.includes(undefined)) throw new TypeError("Undefined values are not allowed");
  return { text, values: values.map(copyOf) };
}

function copyOf(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(copyOf);
  if (!isRow(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, copyOf(inner)]));
}

// The SQL that `tx(rows)` stands for depends on the SQL around it, so it stays one value.
function helper(first: unknown, columns: readonly string[]): unknown {
  if (typeof first === "string") {
    return rawSql([first, ...columns].map((name) => quoted(name).replaceAll(".", '"."')).join(","));
  }
  if (Array.isArray(first)) {
    return first.map((item) => isRow(item) ? helper(item, columns) : item);
  }
  const row = first as Record<string, unknown>;
  const picked = (columns.length > 0 ? columns : Object.keys(row)).map((name) => {
    const draft = draftOf(row[name]);
    return [name, draft ? render(draft, (part) => part.used = true) : row[name]] as const;
  });
  sendable({ text: "", values: picked.map(([, value]) => value) });
  return Object.fromEntries(picked);
}

function isRow(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && draftOf(value) === undefined &&
    Object.getPrototypeOf(value) === Object.prototype;
}

function quoted(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}
