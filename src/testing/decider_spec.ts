import { inspect } from "node:util";
import { ok, type Result } from "neverthrow";
import { check, eventsProblem } from "../core/checks.ts";
import { type CommandOptions, commandProblem, planCommand, streamsRead } from "../core/command.ts";
import type { DecidedEvent, Decider } from "../core/decider.ts";
import { decodeEvent } from "../core/decode_event.ts";
import type { EventSchemas } from "../core/event.ts";
import { asResult } from "../core/outcome.ts";
import { checkedEvents } from "./checked_events.ts";
import type { TestEvent } from "./event_builder.ts";
import { expectEqual, expectOk, fail } from "./expect.ts";
import { DEFAULT_STREAM, memoryLog } from "./memory_log.ts";

/** Each method decides afresh, and throws an `AssertionError` if the decision differs. */
export interface DeciderThen<Schemas extends EventSchemas, Refusal> {
  /** Expects exactly these events, which may be none. */
  thenEvents(...events: readonly DecidedEvent<Schemas>[]): void;
  /** Expects an `Err` that is deeply equal to this. */
  thenRefused(refusal: Refusal): void;
  /** Gives the decision. It still throws on an event that `append` would refuse. */
  run(): Result<readonly DecidedEvent<Schemas>[], Refusal>;
}

/** A decider and its past. It never changes, so tests can share one. */
export interface DeciderSpec<Command, Schemas extends EventSchemas, Refusal> {
  /** Adds stored events. They are upcast and decoded, as a command would read them. */
  given(...events: readonly TestEvent[]): DeciderSpec<Command, Schemas, Refusal>;
  /** Names the command under test. With `streams`, it may read and append to only those. */
  when(command: Command, options?: Pick<CommandOptions, "streams">): DeciderThen<Schemas, Refusal>;
}

/** Tests a decider against the store's `events`. Nothing in it is async. */
export function deciderSpec<Command, State, Schemas extends EventSchemas, Refusal>(
  decider: Decider<Command, State, NoInfer<Schemas>, Refusal>,
  { events }: { readonly events: Schemas },
): DeciderSpec<Command, Schemas, Refusal> {
  function decide(
    past: readonly TestEvent[],
    command: Command,
    options: Pick<CommandOptions, "streams"> | undefined,
  ): Result<readonly DecidedEvent<Schemas>[], Refusal> {
    expectOk(check(eventsProblem(events), options && commandProblem(decider as never, options)));
    const streams = options && streamsRead(options);
    const log = memoryLog();
    log.append(...past.map((event) => ({ ...event, stream: event.stream ?? streams?.[0] })));
    const state = log.events()
      .filter(({ stream }) => streams?.includes(stream) ?? true)
      .map((stored) => expectOk(decodeEvent({ events }, stored), "The given events gave "))
      .reduce((state, event) => decider.evolve(state, event), decider.initial());
    const decision = asResult<readonly DecidedEvent<Schemas>[]>(decider.decide(command, state));
    if (decision.isOk()) expectAppendable(decision.value, streams, events);
    return decision as Result<readonly DecidedEvent<Schemas>[], Refusal>;
  }

  const spec = (past: readonly TestEvent[]): DeciderSpec<Command, Schemas, Refusal> => ({
    given: (...events) => spec([...past, ...events]),
    when: (command, options) => ({
      run: () => decide(past, command, options),
      thenEvents: (...expected) =>
        decide(past, command, options).match(
          (decided) => expectEqual("The events", decided.map(tidy), expected.map(tidy)),
          (refusal) => fail(`Expected events, but the command was refused: ${show(refusal)}`),
        ),
      thenRefused: (expected) =>
        decide(past, command, options).match(
          (decided) => fail(`Expected a refusal, but the command gave ${show(decided)}`),
          (refusal) => expectEqual("The reasons for refusing", refusal, expected),
        ),
    }),
  });
  return spec([]);
}

function expectAppendable(
  decided: readonly DecidedEvent[],
  streams: readonly string[] | undefined,
  schemas: EventSchemas,
): void {
  const named = [decided].flat().flatMap((event) => event?.stream ?? []);
  const histories = [...new Set(streams ?? (named.length > 0 ? named : [DEFAULT_STREAM]))]
    .map((stream) => ({ stream, version: 0, events: [] }));
  const settled = { initial: () => null, evolve: () => null, decide: () => ok(decided) };
  for (const { stream, events } of expectOk(planCommand(settled, null, histories)).writes) {
    checkedEvents(stream, events, 1, schemas);
  }
}

function tidy({ stream, type, data, metadata, id }: DecidedEvent): object {
  const entries = Object.entries({ stream, type, data, metadata, id });
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function show(value: unknown): string {
  return inspect(value, { depth: null });
}
