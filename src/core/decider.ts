import type { Result } from "neverthrow";
import type { EventOf, EventSchemas, NewEvent } from "./event.ts";

/** An event that a decider gives. It names its `stream` when the command reads several. */
export type DecidedEvent<Schemas extends EventSchemas = EventSchemas> = NewEvent<Schemas> & {
  readonly stream?: string;
};

/** The rules for one kind of command, as pure functions. */
export interface Decider<
  Command,
  State,
  Schemas extends EventSchemas = EventSchemas,
  Refusal = unknown,
> {
  /** Gives the state before any event. Each attempt calls it, so `evolve` may change it in place. */
  initial(): State;
  /** Folds in one event. The events of several streams come in position order. */
  evolve(state: State, event: EventOf<Schemas>): State;
  /** Gives the events to append, which may be none, or refuses the command with an `Err`. */
  decide(command: Command, state: State): Result<readonly DecidedEvent<Schemas>[], Refusal>;
}
