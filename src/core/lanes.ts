import { err, ok, type Result } from "neverthrow";
import { describeEvent, quote } from "./describe.ts";
import { type ApplicationError, configuration, type ConfigurationError } from "./errors.ts";
import type { Envelope } from "./event.ts";
import type { FoldProjector, Projector } from "./projector.ts";
import { applicationError } from "./retry.ts";

/** How many lanes a projector has. */
export function laneCount(projector: Projector): number {
  return projector.lanes?.count ?? 1;
}

/** Names what a projector's events are split by, were it to have more than one lane. */
export function laneKeyId(projector: Projector): string {
  if (projector.kind === "fold") return "fold key";
  return projector.lanes?.key === undefined ? "stream" : `key ${quote(projector.lanes.id)}`;
}

/** The lane of a key. Stored progress depends on this function, so it may never change. */
export function laneOfKey(key: string, count: number): number {
  // FNV-1a, then a final mix: FNV's low bits alone spread similar keys badly.
  let hash = 0x811c9dc5;
  for (let at = 0; at < key.length; at++) hash = Math.imul(hash ^ key.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ hash >>> 16, 0x85ebca6b);
  return ((hash ^ hash >>> 13) >>> 0) % count;
}

/** The lane, out of `count`, that applies an event. */
export function laneOf(
  projector: Projector,
  event: Envelope,
  count: number,
): Result<number, ApplicationError | ConfigurationError> {
  if (count === 1) return ok(0);
  if (projector.kind === "fold") return laneOfFold(projector, event, count);
  try {
    const key = projector.lanes?.key ? projector.lanes.key(event) : event.stream;
    if (typeof key !== "string") throw new TypeError("lanes.key must return a string");
    return ok(laneOfKey(key, count));
  } catch (cause) {
    return err(applicationError(projector.name, event, cause));
  }
}

function laneOfFold(
  projector: FoldProjector,
  event: Envelope,
  count: number,
): Result<number, ConfigurationError> {
  let lanes: number[];
  try {
    lanes = [projector.key(event) ?? []].flat().map((key) => laneOfKey(String(key), count));
  } catch {
    // It throws again when lane 0 folds it, and there the error policy decides.
    return ok(0);
  }
  if (lanes.every((lane) => lane === lanes[0])) return ok(lanes[0] ?? 0);
  return err(configuration(
    `Projector ${quote(projector.name)} cannot run in lanes: ${describeEvent(event)} touches ` +
      "keys in different lanes, which could not commit together. Rebuild it without lanes.",
  ));
}
