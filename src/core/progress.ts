import { err, ok, type Result } from "neverthrow";
import { describeEvent, quote } from "./describe.ts";
import { configuration, type ConfigurationError, type IdentityError } from "./errors.ts";
import type { EventRef } from "./event.ts";
import { laneCount, laneKeyId } from "./lanes.ts";
import type { Projector } from "./projector.ts";
import type { Replay } from "./replay.ts";
import { type Filter, filterText } from "./selection.ts";
import type { Cursor } from "./source.ts";

/** Everything that gives a projector's position its meaning. */
export interface Identity {
  /** The source's id. */
  readonly sourceId: string;
  /** The physical store behind that id. */
  readonly storeId: string;
  /** The selection's id. */
  readonly selectionId: string;
  /** The types and streams behind that id, as JSON. */
  readonly filter: string;
  /** The projector's revision. */
  readonly revision: number;
  /** How many lanes it has. */
  readonly lanes: number;
  /** What its events are split by. */
  readonly laneKey: string;
}

/** How far one lane of a projector has got. */
export interface Progress {
  /** The projector's name. */
  readonly projector: string;
  /** The lane, counting from 0. */
  readonly lane: number;
  /** What the cursor is a position in. */
  readonly identity: Identity;
  /** Changes with each reset or rebuild, so that a runner from before it cannot commit. */
  readonly generation: string;
  /** Every event up to here has taken effect, been skipped, or is not this lane's. */
  readonly cursor: Cursor;
  /** How far the projector had got before its resets and rebuilds. */
  readonly replays: readonly Replay[];
}

/** The events that a projector takes. */
export function filterOf(projector: Projector): Filter {
  return { types: Object.keys(projector.events), streams: projector.selection.streams };
}

/** The identity that a projector's progress has when it reads from a given store. */
export function identityOf(projector: Projector, sourceId: string, storeId: string): Identity {
  return {
    sourceId,
    storeId,
    selectionId: projector.selection.id,
    filter: filterText(filterOf(projector)),
    revision: projector.revision ?? 1,
    lanes: laneCount(projector),
    laneKey: laneKeyId(projector),
  };
}

/** Moves progress to a cursor. Progress never moves back, since events would apply twice. */
export function advance(progress: Progress, to: Cursor): Result<Progress, ConfigurationError> {
  if (to?.position >= progress.cursor.position) return ok({ ...progress, cursor: to });
  return err(configuration(
    `Projector ${quote(progress.projector)} cannot move from position ` +
      `${progress.cursor.position} to ${to?.position}. Reset it to start again.`,
  ));
}

/** Checks the two ids that the user chose. A reset checks no more, so it cures all the rest. */
export function checkIds(
  name: string,
  stored: Identity,
  given: Pick<Identity, "sourceId" | "selectionId">,
): Result<void, IdentityError> {
  const move = (what: string): string =>
    `Reset it with the old ${what}, then run it with the new one.`;
  return firstMismatch(name, [
    ["SourceIdentityMismatch", "source", stored.sourceId, given.sourceId, move("source")],
    [
      "SelectionIdentityMismatch",
      "selection",
      stored.selectionId,
      given.selectionId,
      move("selection"),
    ],
  ]);
}

/**
 * Checks that stored progress is this run's. A changed filter passes here: whether it would have
 * taken the same events so far is for the source to say.
 */
export function checkIdentity(
  name: string,
  stored: Identity,
  given: Identity,
): Result<void, IdentityError> {
  const lanes = ({ lanes, laneKey }: Identity): string =>
    lanes === 1 ? "1" : `${lanes} by ${laneKey}`;
  const point = `Point source ${quote(given.sourceId)} at the store it named before, or replay.`;
  const again = stored.revision > given.revision
    ? "This code is older than the model, and leaves it to the newer code."
    : "Rebuild or replay it, or run the code that built it.";
  return checkIds(name, stored, given).andThen(() =>
    firstMismatch(name, [
      ["SourceIdentityMismatch", "store", stored.storeId, given.storeId, point],
      ["DefinitionMismatch", "revision", `${stored.revision}`, `${given.revision}`, again],
      ["DefinitionMismatch", "lanes", lanes(stored), lanes(given), again],
    ])
  );
}

/** Builds the error for a changed filter that takes other events than the stored one did. */
export function filterChanged(progress: Progress, given: Identity, event: EventRef): IdentityError {
  return {
    kind: "SelectionIdentityMismatch",
    message: `Projector ${quote(progress.projector)} has other types or streams under selection ` +
      `${quote(given.selectionId)} than it was built with, and they differ on ` +
      `${describeEvent(event)}, which it has passed. Rebuild or replay it.`,
    stored: progress.identity.filter,
    given: given.filter,
  };
}

type Comparison = [
  kind: IdentityError["kind"],
  what: string,
  stored: string,
  given: string,
  wayOut: string,
];

function firstMismatch(name: string, comparisons: Comparison[]): Result<void, IdentityError> {
  const mismatch = comparisons.find(([, , stored, given]) => stored !== given);
  if (mismatch === undefined) return ok();
  const [kind, what, stored, given, wayOut] = mismatch;
  const message = `Projector ${quote(name)} was built with ${what} ${quote(stored)}, not ` +
    `${quote(given)}. ${wayOut}`;
  return err({ kind, message, stored, given });
}
