import type postgres from "postgres";

/** What one round measured, by label. A label ends in its unit: `"events/s"`, `"median ms"`. */
export type Figures = Record<string, number>;

/** What a trial is given. It has a process and a database of its own, and need close nothing. */
export interface Bench {
  /** Where the measured code connects: through the proxy, if the scenario has one. */
  readonly url: string;
  /** A direct connection to the same database, for loading and checking. */
  readonly admin: postgres.Sql;
  /** The folder in which Emmett is installed. */
  readonly peerFolder: string;
  /** The program and arguments that run `tidemark` on this runtime. */
  readonly cli: readonly string[];
  /** A count or a duration, times `--scale`. */
  scaled(amount: number): number;
  /** The round trips that the proxy has seen, if there is one. */
  roundTrips(): Promise<number | undefined>;
}

/** Measures once, from the same state each time, and throws if the work's result is wrong. */
export type Round = (round: { readonly warmUp: boolean }) => Promise<Figures>;

/** Prepares an empty database for its rounds. */
export type Trial = (bench: Bench) => Promise<Round>;

/** A figure to judge: against a rival's if one is named, and otherwise by itself. */
export interface Target {
  readonly figure: string;
  readonly contender: string;
  readonly rival?: string;
  /** Takes the rival's figure over the contender's, for a time. */
  readonly inverse?: boolean;
  readonly atLeast?: number;
  readonly under?: number;
  /** A figure of the contender's own that meets the target whatever the ratio. */
  readonly enough?: number;
}

/** One job, and those who do it in turns. */
export interface Scenario {
  readonly name: string;
  readonly title: string;
  readonly contenders: Readonly<Record<string, Trial>>;
  readonly targets?: readonly Target[];
  /** Puts a proxy before the server that adds this to each round trip, and counts them. */
  readonly latencyMs?: number;
  /** Contenders whose round is so long that one is enough. */
  readonly once?: readonly string[];
}
