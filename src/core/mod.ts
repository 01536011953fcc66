/**
 * The pure core that `runProjection` is built from, for composing other runners. Nothing here does
 * I/O, reads a clock or draws a random number.
 *
 * @module
 */

export { type Batch, type BatchFailure, cursorAfter, type Delivery, takeBatch } from "./batch.ts";
export { decodeEvent, type Decoding } from "./decode_event.ts";
export { advance, filterOf, type Identity, type Progress } from "./progress.ts";
export type { Replay } from "./replay.ts";
export { backoff, decideRetry, retryPolicy, type Verdict } from "./retry.ts";
export {
  type Action,
  type Happened,
  planRun,
  type RunPlan,
  type RunState,
  startRun,
  type Surroundings,
} from "./run.ts";
export { type Filter, matcher } from "./selection.ts";
export {
  type Cursor,
  cursorAt,
  type Horizon,
  type Mark,
  type Page,
  type PageEvent,
  type PageRequest,
} from "./source.ts";
export { type Step, step } from "./step.ts";
