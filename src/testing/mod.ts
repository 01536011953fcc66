/**
 * Given/when/then for projectors, bus handlers and deciders, under any test runner. It performs
 * the real core's steps in memory, with no database, driver or waiting.
 *
 * @module
 */

export { type DeciderSpec, deciderSpec, type DeciderThen } from "./decider_spec.ts";
export {
  type EventBuilder,
  eventBuilder,
  type EventFacts,
  type TestEvent,
} from "./event_builder.ts";
export {
  type Attempt,
  type HandlerReport,
  type HandlerSpec,
  handlerSpec,
  type HandlerSpecOptions,
  type HandlerThen,
} from "./handler_spec.ts";
export { type MemoryLog, memoryLog, type OpenAppend } from "./memory_log.ts";
export type { Rows } from "./memory_query.ts";
export type { Reply } from "./memory_runner.ts";
export {
  type ProjectorReport,
  type ProjectorSpec,
  projectorSpec,
  type ProjectorSpecOptions,
  type ProjectorThen,
  type RowOf,
} from "./projector_spec.ts";
