// What the torture run and its workers tell each other.

/** What a worker is started with. */
export interface Orders {
  /** Unique to the process. It is also the `application_name` of its connections. */
  readonly name: string;
  readonly seed: number;
  readonly source: string;
  readonly destination: string;
  /** The folder of the journals. */
  readonly folder: string;
  /** How long a silent leader or subscriber keeps others out. Absent for Tidemark's default. */
  readonly timeoutMs?: number;
  /** For a writer. */
  readonly eventsPerSecond?: number;
  /** Whether a runner calls `runProjection` in a loop, in place of `superviseProjections`. */
  readonly unsupervised?: boolean;
  /** The models that a runner runs (default: all), or that a rebuilder rebuilds, in turn. */
  readonly models?: readonly string[];
}

/** What a writer was told of an append: that it is stored, and how, or that it is not. */
export type Receipt =
  | {
    readonly kind: "Stored";
    readonly append: string;
    readonly position: number;
    readonly versions: Readonly<Record<string, number>>;
    readonly ids: readonly string[];
  }
  | { readonly kind: "Refused"; readonly append: string };

/** A line of a worker's output. */
export type Report =
  | Receipt
  | { readonly kind: "Started" | "Resent" }
  | { readonly kind: "Leads" | "Left"; readonly model: string; readonly lane: number }
  | { readonly kind: "Rebuilt"; readonly model: string }
  /** Something that no fault of the run excuses. */
  | { readonly kind: "Broke"; readonly message: string };
