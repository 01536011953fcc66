import { createHash } from "node:crypto";
import { err, ok, Result } from "neverthrow";
import type { Appended, AppendError } from "../core/append.ts";
import { check } from "../core/checks.ts";
import {
  checksOf,
  commandDelay,
  type CommandOptions,
  commandProblem,
  type CommandRefused,
  type DeciderFailed,
  type IdempotencyKeyReused,
  placed,
  planCommand,
  recordOf,
  requestText,
  type Settled,
  settledBy,
  streamsRead,
  unchanged,
} from "../core/command.ts";
import type { Decider } from "../core/decider.ts";
import type { CommitIndeterminate, DecodeError } from "../core/errors.ts";
import type { EventSchemas } from "../core/event.ts";
import { retryPolicy } from "../core/retry.ts";
import type { Transaction } from "../core/transaction.ts";
import { sleep } from "../postgres/alarm.ts";
import { ask } from "../postgres/ask.ts";
import { identifier, query } from "../postgres/query.ts";
import type { EventStore } from "./event_store.ts";

/** What a command can fail with. */
export type CommandError<Schemas extends EventSchemas = EventSchemas, Refusal = unknown> =
  | AppendError<Schemas>
  | CommandRefused<Refusal>
  // With an idempotency key, only running the command again can settle it.
  | CommitIndeterminate & { readonly writes?: undefined }
  | DeciderFailed
  | DecodeError
  | IdempotencyKeyReused;

/** One try at a command. A refusal is inside the `Ok`, so that a transaction can keep it. */
type Attempt = Promise<Result<Settled, CommandError>>;

/**
 * Reads the streams, folds them, decides, and appends only if none of them has moved since. After a
 * conflict it starts again, as often as `retry` allows. A result never rests on a stale read.
 */
export function runCommand<Command, State, Schemas extends EventSchemas, Refusal>(
  store: EventStore<Schemas>,
  decider: Decider<Command, State, NoInfer<Schemas>, Refusal>,
  command: NoInfer<Command>,
  options: CommandOptions,
): Promise<Result<Appended, CommandError<Schemas, Refusal>>>;
export async function runCommand(
  store: EventStore,
  decider: Decider<unknown, unknown>,
  command: unknown,
  options: CommandOptions,
): Promise<Result<Appended, CommandError>> {
  const usable = check(commandProblem(decider, options));
  if (usable.isErr()) return err(usable.error);
  const { idempotencyKey: key, metadata } = options;
  const streams = streamsRead(options);
  const policy = retryPolicy(options.retry);
  const request = key === undefined ? ok("") : requestText(command, streams).map(digest);
  if (request.isErr()) return err(request.error);

  async function decide(tx?: Transaction): Attempt {
    const histories = Result.combine(
      await Promise.all(
        streams.map(async (stream) =>
          (await store.readStream(stream, { tx })).map((read) => ({ stream, ...read }))
        ),
      ),
    );
    if (histories.isErr()) return err(histories.error);
    const plan = planCommand(decider, command, histories.value, metadata);
    // A decider may have thrown only because its streams were read at different moments.
    const writes = plan.isOk() ? plan.value.writes : checksOf(histories.value);
    const appended = writes.length === 0
      ? ok(unchanged(histories.value))
      : await store.append(writes, { tx });
    return appended.andThen((value) =>
      plan.map(({ refused }) => refused ? err(refused) : ok(placed(value, histories.value)))
    );
  }

  for (let attempt = 1;; attempt++) {
    const result = await (key === undefined ? decide() : once(store, key, request.value, decide));
    if (result.isOk()) return result.value;
    const delayMs = commandDelay(result.error, attempt, policy, Math.random());
    if (delayMs === undefined) return err(result.error);
    await sleep(delayMs);
  }
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("base64url");
}

/** Takes the key before deciding, so that a concurrent duplicate waits and then finds the result. */
async function once(
  store: EventStore,
  key: string,
  request: string,
  decide: (tx: Transaction) => Attempt,
): Attempt {
  const table = `${identifier(String(store.schema))}.commands`;
  const doing = "record an idempotency key";
  const result = await store.transaction(async (tx): Attempt => {
    const taken = await ask(
      doing,
      query(
        tx,
        `insert into ${table} as c (key) values ($1)
         on conflict (key) do update set result = c.result
         returning result, case when current_setting('synchronous_commit') = 'off'
           then set_config('synchronous_commit', 'on', true) end`,
        [key],
      ),
    );
    if (taken.isErr()) return err(taken.error);
    const [{ result: first }] = taken.value;
    if (first !== null) return settledBy(first, key, request);
    const settled = await decide(tx);
    const record = settled.andThen((value) => recordOf(request, value));
    if (record.isErr()) return err(record.error);
    const kept = await ask(
      doing,
      query(
        tx,
        `insert into ${table} (key, result) values ($1, $2::json)
         on conflict (key) do update set result = excluded.result`,
        [key, record.value],
      ),
    );
    return kept.andThen(() => settled);
  });
  return result.mapErr((error): CommandError => {
    if (error.kind === "TransactionAborted") return { ...error, kind: "DeciderFailed" };
    if (error.kind !== "CommitIndeterminate") return error;
    const message = "The server did not confirm the command's commit. Run it again with the same " +
      "idempotency key, which is safe.";
    return { kind: error.kind, message, cause: error.cause };
  });
}
