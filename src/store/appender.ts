import { Buffer } from "node:buffer";
import { err, type Result } from "neverthrow";
import {
  type AppendError,
  eventIdReused,
  serializationFailure,
  streamLocked,
  type Write,
} from "../core/append.ts";
import { columnsOf, resultsOf } from "../core/append_columns.ts";
import { type CheckedAppend, checkWrites } from "../core/check_writes.ts";
import { check, keysProblem } from "../core/checks.ts";
import type { ConfigurationError, DatabaseError } from "../core/errors.ts";
import type { EventSchemas, Metadata } from "../core/event.ts";
import { notify, type Observer, shield } from "../core/observer.ts";
import { isPlainObject, toJson } from "../core/to_json.ts";
import { ask } from "../postgres/ask.ts";
import type { SchemaGuard } from "../postgres/migrate.ts";
import type { Client } from "../postgres/query.ts";
import { allowanceMs, appendCall, replyIn } from "./append_call.ts";
import { appendQueue } from "./append_queue.ts";
import { writeDeadline } from "./await_commit.ts";
import { type CallerTransaction, txOptionProblem } from "./caller_transaction.ts";
import { newId } from "./new_id.ts";
import { type AppendResult, poolAppender, streamsOf } from "./pool_appender.ts";
import type { Transactor } from "./transactor.ts";

/** How to append. */
export interface AppendOptions {
  /** Append inside this transaction, and commit or roll back with it. */
  readonly tx?: CallerTransaction;
  /** `false` sends no `NOTIFY` inside `tx`, as `PREPARE TRANSACTION` needs. Consumers still poll. */
  readonly notify?: boolean;
}

/** What appending needs of its store. */
export interface AppenderContext {
  readonly sql: Client;
  readonly schema: string;
  readonly events: EventSchemas | undefined;
  readonly observer: Observer | undefined;
  readonly lockTimeoutMs: number;
  /** What is wrong with the options of the store, if anything. */
  readonly usable: Result<void, ConfigurationError>;
  readonly guard: SchemaGuard;
  /** Wakes consumers. */
  readonly wake: (positions: readonly number[]) => void;
  readonly appendsIn: Transactor["appendsIn"];
}

/** Makes a store's `append`. */
export function appender(
  context: AppenderContext,
): (writes: Write | readonly Write[], options?: AppendOptions) => Promise<AppendResult> {
  const { sql, schema, events, observer, lockTimeoutMs, guard } = context;
  const call = appendCall(schema);
  const onPool = appendQueue(poolAppender(sql, call, lockTimeoutMs, context.wake));

  async function inside(
    tx: CallerTransaction,
    append: CheckedAppend,
    wanted: boolean,
  ): Promise<AppendResult> {
    const columns = columnsOf([append]);
    const own = context.appendsIn(tx);
    if (own !== undefined) own.wake ||= wanted;
    const wake = wanted && own === undefined;
    const rows = await ask(
      "append",
      call(tx, [append], columns, { whole: false, wake, lockMs: lockTimeoutMs }),
      writeDeadline(sql) + allowanceMs([append]) + lockTimeoutMs,
    );
    if (rows.isErr()) return err(failureInside(append, rows.error, lockTimeoutMs));
    return resultsOf([append], columns, replyIn(rows.value[0]))[0];
  }

  return async (writes, options) => {
    const started = observer === undefined ? 0 : performance.now();
    const tx = options?.tx;
    const checked = check(
      txOptionProblem(options),
      keysProblem("append", options, ["tx", "notify"]),
    ).andThen(() => context.usable).andThen(() =>
      checkWrites(writes, {
        events,
        stamp: observer && stampOf(observer),
        now: Date.now(),
        newId,
        byteLength: Buffer.byteLength,
      })
    );
    let result: AppendResult;
    if (checked.isErr()) result = err(checked.error);
    else {
      const own = tx && context.appendsIn(tx);
      if (own) own.running++;
      const ready = await guard(tx);
      result = ready.isErr()
        ? err(ready.error)
        : await (tx ? inside(tx, checked.value, options?.notify !== false) : onPool(checked.value));
      if (own) own.running--;
    }
    if (observer !== undefined) {
      const durationMs = performance.now() - started;
      notify(
        observer,
        result.isErr() ? { kind: "AppendFailed", schema, error: result.error, durationMs } : {
          kind: "Appended",
          schema,
          streams: Object.keys(result.value.versions).length,
          events: result.value.ids.length,
          durationMs,
        },
      );
    }
    return result;
  };
}

// An observer may not fail an append, so a stamp that is not JSON is left out.
function stampOf(observer: Observer): Metadata | undefined {
  const stamp = shield(() => observer.stamp?.());
  return isPlainObject(stamp) && toJson(stamp).isOk() ? stamp : undefined;
}

function failureInside(append: CheckedAppend, error: DatabaseError, lockMs: number): AppendError {
  const { code, cause } = error;
  if (code === "55P03") return { ...streamLocked(streamsOf(append), lockMs), cause };
  if (code === "40001" || code === "40P01") return serializationFailure(cause);
  const { constraint_name, detail } = cause as Record<string, string | undefined>;
  if (constraint_name !== "events_id_key") return error;
  return {
    ...eventIdReused(append.ids.find((id) => detail?.includes(id)) ?? append.ids[0]),
    cause,
  };
}
