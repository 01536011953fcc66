import { err, ok, Result } from "neverthrow";
import type { Problem } from "./checks.ts";
import { quote } from "./describe.ts";
import type { ErrorOf, IdentityError } from "./errors.ts";
import type { Envelope } from "./event.ts";
import { positionProblem } from "./operation_checks.ts";
import { checkIdentity, identityOf, type Progress } from "./progress.ts";
import type { Projector } from "./projector.ts";

/** An event that a projector skipped. */
export interface DeadLetter {
  /** The event as it was stored, before any upcast or schema. */
  readonly event: Envelope;
  /** The message of its last failure. */
  readonly error: string;
  /** How often it has failed, redrives included. */
  readonly attempts: number;
  /** When it was skipped. */
  readonly skippedAt: Date;
}

/** Some of a projector's dead letters, by their events' positions, or all of them. */
export type WhichLetters = readonly number[] | "all";

/** The projector has a rebuild that is neither swapped in nor abandoned. */
export type RebuildUnderWay = ErrorOf<"RebuildUnderWay">;

/** Checks a {@link WhichLetters}. */
export function whichProblem(which: WhichLetters): Problem {
  if (which === "all") return;
  if (!Array.isArray(which)) return 'Name the dead letters by an array of positions, or "all".';
  return Array.from(which, (position) => positionProblem("A position", position)).find(Boolean);
}

/**
 * Checks that a definition may redrive: it built the model, and no rebuild is under way. A rebuild
 * keeps letters of its own, so an event redriven now could be redriven again after the swap.
 */
export function checkRedrive(
  projector: Projector,
  lanes: readonly Progress[],
  rebuilding: boolean,
): Result<void, IdentityError | RebuildUnderWay> {
  const name = quote(projector.name);
  if (rebuilding) {
    const message = `Projector ${name} is being rebuilt, which tries its skipped events again. ` +
      "Finish or abandon the rebuild, then redrive what is left.";
    return err({ kind: "RebuildUnderWay", message });
  }
  if (lanes.length === 0) return ok();
  const [{ identity: stored }] = lanes;
  const given = identityOf(projector, stored.sourceId, stored.storeId);
  return Result.combine(lanes.map(({ identity }) => checkIdentity(projector.name, identity, given)))
    .andThen((): Result<void, IdentityError> =>
      lanes.some(({ identity }) => identity.filter === given.filter) ? ok() : err({
        kind: "SelectionIdentityMismatch",
        message: `Projector ${name} last ran with other types or streams than these. Redrive ` +
          "with the definition that runs it.",
        stored: stored.filter,
        given: given.filter,
      })
    );
}
