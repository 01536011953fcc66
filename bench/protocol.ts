// What the benchmark and a contender's process say to each other, as lines of JSON.
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import type { Figures } from "./scenario.ts";

/** The first message to a worker. */
export interface Job {
  readonly scenario: string;
  readonly contender: string;
  readonly url: string;
  readonly directUrl: string;
  readonly scale: number;
  readonly peerFolder: string;
  readonly cli: readonly string[];
  /** Where to write a CPU profile of the measured rounds. */
  readonly profile?: string;
}

/** A worker answers each of these with its figures, and may ask for round trips on the way. */
export type Order = "warm up" | "measure" | "finish";

export type Answer = { readonly figures: Figures } | "round trips?";

export interface Channel {
  send(message: Job | Order | Answer | number): void;
  /** Gives the next message, or `undefined` when the other side has gone. */
  receive<Message>(): Promise<Message | undefined>;
}

/** Makes one end of the conversation. */
export function channel(input: Readable, output: Writable): Channel {
  const lines = createInterface({ input })[Symbol.asyncIterator]();
  return {
    send: (message) => void output.write(`${JSON.stringify(message)}\n`),
    async receive() {
      const { done, value } = await lines.next();
      return done ? undefined : JSON.parse(value);
    },
  };
}
