import { err, ok, type Result } from "neverthrow";
import type { Appended, Write } from "./append.ts";
import { functionProblem, keysProblem, nameProblem, type Problem } from "./checks.ts";
import type { DecidedEvent, Decider } from "./decider.ts";
import { describeCause, quote } from "./describe.ts";
import { configuration, type ConfigurationError, type ErrorOf } from "./errors.ts";
import type { Envelope, Metadata } from "./event.ts";
import { asResult, cameLate } from "./outcome.ts";
import { backoff, type RetryPolicy, retryProblem } from "./retry.ts";
import { isPlainObject, toJson } from "./to_json.ts";

/** What a command reads, and how it is run. */
export interface CommandOptions {
  /** The streams that the decision rests on. It may append only to these. */
  readonly streams: string | readonly string[];
  /** Names this request. A repeat gets the first result, and is not decided again. */
  readonly idempotencyKey?: string;
  /** Added to each event, beneath its own metadata. */
  readonly metadata?: Metadata;
  /** How a conflict is retried. */
  readonly retry?: Partial<RetryPolicy>;
}

/** `decide` returned an `Err`. Nothing was appended. */
export interface CommandRefused<Refusal = unknown> extends ErrorOf<"CommandRefused"> {
  /** The content of that `Err`. */
  readonly refusal: Refusal;
}

/** One of the decider's functions threw. Nothing was appended. */
export type DeciderFailed = ErrorOf<"DeciderFailed">;

/** The idempotency key belongs to another command, or to one on other streams. */
export type IdempotencyKeyReused = ErrorOf<"IdempotencyKeyReused">;

/** How a command ended, as far as its decider had a say. */
export type Settled = Result<Appended, CommandRefused>;

/** A stream as a command read it. */
export interface History {
  readonly stream: string;
  readonly version: number;
  readonly events: readonly Envelope[];
}

/** What a decision comes to. */
export interface Plan {
  /** What to append or check. With none, the decision stands as it is. */
  readonly writes: readonly Write[];
  readonly refused?: CommandRefused;
}

/** The streams of a command, each once. */
export function streamsRead({ streams }: CommandOptions): string[] {
  return [...new Set<string>(Array.isArray(streams) ? streams : [streams])];
}

/** Checks a decider and a command's options. */
export function commandProblem(decider: Decider<never, unknown>, options: CommandOptions): Problem {
  const { idempotencyKey, metadata = {}, retry } = options ?? {};
  const streams = streamsRead(options ?? {});
  return functionProblem("A decider's initial", decider?.initial) ??
    functionProblem("A decider's evolve", decider.evolve) ??
    functionProblem("A decider's decide", decider.decide) ??
    keysProblem("runCommand", options, ["streams", "idempotencyKey", "metadata", "retry"]) ??
    (streams.length === 0 ? "streams must name at least one stream." : undefined) ??
    streams.map((stream) => nameProblem("A stream name", stream)).find(Boolean) ??
    (idempotencyKey === undefined ? undefined : nameProblem("idempotencyKey", idempotencyKey)) ??
    (isPlainObject(metadata) ? undefined : "metadata must be a plain object.") ??
    retryProblem(retry);
}

/** Folds the histories, decides, and gives the writes that hold only if no stream has moved. */
export function planCommand<Command, State>(
  decider: Decider<Command, State>,
  command: Command,
  histories: readonly History[],
  metadata?: Metadata,
): Result<Plan, ConfigurationError | DeciderFailed> {
  let decided: Result<readonly DecidedEvent[], unknown>;
  try {
    const state = histories.flatMap(({ events }) => events)
      .sort((a, b) => a.position - b.position)
      .reduce((state, event) => decider.evolve(state, event), decider.initial());
    if (cameLate(state)) return err(configuration("initial and evolve must not be async."));
    decided = asResult<readonly DecidedEvent[]>(decider.decide(command, state));
  } catch (cause) {
    const message = `The decider threw: ${describeCause(cause).replace(/\.$/, "")}.`;
    return err({ kind: "DeciderFailed", message, cause });
  }
  const refused = decided.isErr() ? commandRefused(decided.error) : undefined;
  return writesFor(decided.unwrapOr([]), histories, metadata).map((writes) => ({
    writes,
    refused,
  }));
}

/** The writes that only check that streams are still as they were read. */
export function checksOf(histories: readonly History[]): Write[] {
  // One read is one moment. Several are not, so even a decision to do nothing has them checked.
  if (histories.length === 1) return [];
  return histories.map(({ stream, version }) => ({ stream, expect: version, events: [] }));
}

/** The result of a command that had nothing to append or check. */
export function unchanged(histories: readonly History[]): Appended {
  const versions = Object.fromEntries(histories.map(({ stream, version }) => [stream, version]));
  return { position: 0, versions, ids: [] };
}

/** With no events of its own, a command's position is the last that it read, for `waitFor`. */
export function placed(appended: Appended, histories: readonly History[]): Appended {
  const read = histories.map(({ events }) => events.at(-1)?.position ?? 0);
  return { ...appended, position: read.reduce((a, b) => Math.max(a, b), appended.position) };
}

/** A command and its streams as text that is the same for equal ones, in any runtime. */
export function requestText(
  command: unknown,
  streams: readonly string[],
): Result<string, ConfigurationError> {
  const canonical = (_key: string, value: unknown): unknown => {
    if (typeof value === "bigint") return `${value}n`;
    if (value instanceof Map || value instanceof Set) return [...value];
    if (!isPlainObject(value)) return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => a < b ? -1 : 1));
  };
  try {
    return ok(JSON.stringify([command, [...streams].sort()], canonical));
  } catch (cause) {
    const message = "With an idempotency key a command is compared, so it must not contain itself.";
    return err({ ...configuration(message), cause });
  }
}

/** How long to wait before running a failed command again, or `undefined` when it has ended. */
export function commandDelay(
  { kind }: ErrorOf<string>,
  attempt: number,
  policy: RetryPolicy,
  random: number,
): number | undefined {
  const lostRace = kind === "VersionConflict" || kind === "SerializationFailure";
  return lostRace && attempt < policy.maxAttempts ? backoff(policy, attempt, random) : undefined;
}

/** What is kept under an idempotency key: the digest of a request, and its result. */
export function recordOf(
  request: string,
  settled: Settled,
): Result<string, ConfigurationError> {
  if (settled.isOk()) return ok(JSON.stringify({ request, appended: settled.value }));
  const { refusal } = settled.error;
  return toJson({ request, refusal }).map(({ text }) => text).mapErr(({ path, reason }) => ({
    ...configuration(
      "With an idempotency key a refusal is stored, so it must be plain JSON, but " +
        `${quote(path.slice(1) || "refusal")} ${reason}.`,
    ),
    cause: refusal,
  }));
}

/** The result that a repeated command gets. */
export function settledBy(
  record: string,
  key: string,
  request: string,
): Result<Settled, IdempotencyKeyReused> {
  const first: { request: string; appended?: Appended; refusal?: unknown } = JSON.parse(record);
  if (first.request === request) {
    return ok(first.appended ? ok(first.appended) : err(commandRefused(first.refusal)));
  }
  return err({
    kind: "IdempotencyKeyReused",
    message: `Idempotency key ${quote(key)} was used for another command, or other streams. ` +
      "Give each request a key of its own, and repeat it unchanged.",
  });
}

function commandRefused(refusal: unknown): CommandRefused {
  return { kind: "CommandRefused", message: "The decider refused the command.", refusal };
}

function writesFor(
  decided: readonly DecidedEvent[],
  histories: readonly History[],
  metadata: Metadata | undefined,
): Result<Write[], ConfigurationError> {
  if (
    cameLate(decided) || !Array.isArray(decided) ||
    decided.some((event) => typeof event?.type !== "string")
  ) {
    return err(configuration("decide must return ok([...events]) or err(refusal), synchronously."));
  }
  if (decided.length === 0) return ok(checksOf(histories));
  const versions = new Map(histories.map(({ stream, version }) => [stream, version]));
  const unwritten = new Map(versions);
  const only = histories.length === 1 ? histories[0].stream : undefined;
  const writes: (Write & { events: DecidedEvent[] })[] = [];
  for (const { stream = only, ...event } of decided) {
    const expect = versions.get(stream);
    if (expect === undefined) {
      return err(configuration(
        `decide gave a ${quote(event.type)} event for ` +
          `${stream === undefined ? "no stream" : `stream ${quote(stream)}`}. Set its stream to ` +
          "one of those that the command reads.",
      ));
    }
    if (writes.at(-1)?.stream !== stream) writes.push({ stream, expect, events: [] });
    const { metadata: own = {} } = event;
    // Anything else is left as it is, for the append to refuse.
    if (metadata !== undefined && isPlainObject(own)) event.metadata = { ...metadata, ...own };
    writes[writes.length - 1].events.push(event);
    versions.set(stream, expect + 1);
    unwritten.delete(stream);
  }
  return ok([
    ...writes,
    ...[...unwritten].map(([stream, expect]) => ({ stream, expect, events: [] })),
  ]);
}
