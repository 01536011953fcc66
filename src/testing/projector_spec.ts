import type { Result } from "neverthrow";
import type { GenericSchema, InferInput } from "valibot";
import { checkProjector } from "../core/check_projector.ts";
import { quote } from "../core/describe.ts";
import type { ApplicationError, RunError } from "../core/errors.ts";
import type { Projector } from "../core/projector.ts";
import { planRun, type RunOutcome, type RunSettings } from "../core/run.ts";
import type { Statement } from "../core/statement.ts";
import type { TestEvent } from "./event_builder.ts";
import { expectEqual, expectOk, fail } from "./expect.ts";
import { memoryLog } from "./memory_log.ts";
import { memoryRunner, type Reply } from "./memory_runner.ts";
import { place } from "./place.ts";

/** How {@link projectorSpec} runs a projector. */
export interface ProjectorSpecOptions
  extends Pick<RunSettings, "retry" | "maxEventsPerTransaction"> {
  /** Answers its queries. Without it, every query gives no rows. */
  readonly reply?: Reply;
  /** Whether the `when` events arrive as they would in a replay. */
  readonly replaying?: boolean;
}

/** What the `when` events came to. It holds nothing from an attempt that rolled back. */
export interface ProjectorReport<Row = unknown> {
  /** What `runProjection` would give. */
  readonly result: Result<RunOutcome, RunError>;
  /** The committed SQL, in the order of the events. */
  readonly statements: readonly Statement[];
  /** A fold's whole table by key, the `given` events included. */
  readonly rows: Readonly<Record<string, Row>>;
  /** What each after-commit action gave. They have all been run. */
  readonly afterCommit: readonly unknown[];
  /** The failures that `onError` skipped. */
  readonly skipped: readonly ApplicationError[];
  /** The waits between attempts in milliseconds, without jitter. None took any time. */
  readonly waits: readonly number[];
}

/** Each method runs the projector afresh, and rejects with an `AssertionError` if it differs. */
export interface ProjectorThen<Row> {
  /** Expects no error, and this SQL. White space outside quotes is not compared. */
  thenStatements(...statements: readonly Statement[]): Promise<ProjectorReport<Row>>;
  /** Expects no error, and a fold's whole table by key. */
  thenRows(rows: Readonly<Record<string, Row>>): Promise<ProjectorReport<Row>>;
  /** Expects an error of this kind, whose message matches `message`. */
  thenFails(kind: RunError["kind"], message?: RegExp): Promise<ProjectorReport<Row>>;
  /** Expects nothing of the `when` events. */
  run(): Promise<ProjectorReport<Row>>;
}

/** A projector and its past. It never changes, so tests can share one. */
export interface ProjectorSpec<Row> {
  /** Adds events that it has already taken. The test fails if they halt or stop it. */
  given(...events: readonly TestEvent[]): ProjectorSpec<Row>;
  /** Names the events under test. */
  when(...events: readonly TestEvent[]): ProjectorThen<Row>;
}

/** The row that a fold stores. Other kinds of projector have none. */
export type RowOf<Definition> = Definition extends
  { readonly state: infer State extends GenericSchema } ? InferInput<State>
  : never;

/** Tests any kind of projector on the real core, with no database and no waiting. */
export function projectorSpec<Definition extends Projector>(
  projector: Definition,
  options: ProjectorSpecOptions = {},
): ProjectorSpec<RowOf<Definition>> {
  const spec = (past: readonly TestEvent[]): ProjectorSpec<RowOf<Definition>> => ({
    given: (...events) => spec([...past, ...events]),
    when: (...events) => expecting(projector, () => project(projector, options, past, events)),
  });
  return spec([]);
}

function expecting<Row>(
  { name, kind }: Projector,
  run: () => Promise<ProjectorReport<Row>>,
): ProjectorThen<Row> {
  return {
    run,
    async thenStatements(...statements) {
      if (kind === "fold") fail(`Projector ${quote(name)} is a fold. Use thenRows.`);
      const report = await run();
      expectOk(report.result);
      expectEqual("The statements", report.statements.map(tidy), statements.map(tidy), why(report));
      return report;
    },
    async thenRows(rows) {
      if (kind !== "fold") fail(`Projector ${quote(name)} is not a fold. Use thenStatements.`);
      const report = await run();
      expectOk(report.result);
      expectEqual("The rows", report.rows, rows, why(report));
      return report;
    },
    async thenFails(expected, message) {
      const report = await run();
      const { result } = report;
      if (result.isOk()) fail(`Expected ${expected}, but the run ended ${result.value.kind}.`);
      if (result.error.kind !== expected || result.error.message.search(message ?? "") < 0) {
        expectOk(result, `Expected ${expected}${message ? ` matching ${message}` : ""}, but got `);
      }
      return report;
    },
  };
}

async function project<Row>(
  projector: Projector,
  { reply, replaying = false, retry, maxEventsPerTransaction }: ProjectorSpecOptions,
  past: readonly TestEvent[],
  events: readonly TestEvent[],
): Promise<ProjectorReport<Row>> {
  expectOk(checkProjector(projector));
  const plan = expectOk(planRun(projector, { retry, maxEventsPerTransaction }));
  const log = memoryLog();
  const runner = memoryRunner(projector, plan, log.source("test"), reply);
  log.append(...place(past, projector.selection.streams));
  const { stoppedAt } = expectOk((await runner.run(false)).result, "The given events gave ");
  if (stoppedAt) fail(`The given events stopped the run. ${stoppedAt.message}`, stoppedAt.cause);
  log.append(...place(events, projector.selection.streams));
  const { effects, ...rest } = await runner.run(replaying);
  const statements = effects.flatMap(({ statements }) => statements);
  return { ...rest, statements, rows: Object.fromEntries(runner.rows) as Record<string, Row> };
}

function why({ result, skipped }: ProjectorReport): string {
  const { stoppedAt } = expectOk(result);
  return skipped.map(({ message }) => `\nSkipped: ${message}`).join("") +
    (stoppedAt ? `\nStopped: ${stoppedAt.message}` : "");
}

// White space counts only inside quotes, and where it parts two words.
function tidy({ text, values }: Statement): Statement {
  const tokens = text.match(/'[^']*'|"[^"]*"|[\p{L}\d_$.]+|[-+*/<>=~!@#%^&|?:]+|\S/gu) ?? [];
  const glued = (token: string, at: number): boolean =>
    at === 0 || /^[,;)]|^::$/.test(token) || /^(\(|::)$/.test(tokens[at - 1]);
  return {
    text: tokens.map((token, at) => glued(token, at) ? token : ` ${token}`).join(""),
    values,
  };
}
