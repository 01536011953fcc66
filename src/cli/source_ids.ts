import { err, ok, type Result } from "neverthrow";
import { quote } from "../core/describe.ts";
import { configuration, type ConfigurationError } from "../core/errors.ts";
import { anyProgress, type LaneRecords } from "../core/lane_record.ts";
import { rebuildName } from "../core/rebuild_name.ts";

/** The source id of a first run that names none. */
export const DEFAULT_SOURCE_ID = "primary";

/** A source id, and whether it is a guess that the user should hear of. */
export interface SourceId {
  readonly id: string;
  readonly guessed: boolean;
}

/**
 * Chooses the id that a projector runs under: the one given, else its stored one, else the one that
 * other projectors have for this store. `storeId` is absent when there is no store to compare.
 */
export function chooseSourceId(
  name: string,
  records: LaneRecords,
  storeId: string | undefined,
  given: string | undefined,
): Result<SourceId, ConfigurationError> {
  const stored = (anyProgress(records.get(name)) ?? anyProgress(records.get(rebuildName(name))))
    ?.identity;
  if (stored !== undefined) {
    const built = `Projector ${quote(name)} was built from source ${quote(stored.sourceId)}`;
    if (given !== undefined && given !== stored.sourceId) {
      return err(configuration(
        `${built}, not ${quote(given)}. Leave --source out, or reset the projector first.`,
      ));
    }
    // A wrong --url must not be enough to empty a model and fill it from another store.
    if (given === undefined && stored.storeId !== (storeId ?? stored.storeId)) {
      return err(configuration(
        `${built}, which was another store than this one. Check --url and --schema. If this store ` +
          `replaces that one, replay it with --source ${quote(stored.sourceId)}.`,
      ));
    }
    return ok({ id: stored.sourceId, guessed: false });
  }
  if (given !== undefined) return ok({ id: given, guessed: false });
  const others = new Set([...records.values()].flatMap((lanes) => {
    const identity = anyProgress(lanes)?.identity;
    return identity !== undefined && identity.storeId === storeId ? identity.sourceId : [];
  }));
  const [id = DEFAULT_SOURCE_ID] = others;
  if (others.size <= 1) return ok({ id, guessed: true });
  return err(configuration(
    `Projector ${quote(name)} has not run yet, and others know this store as ` +
      `${[...others].map(quote).join(" and ")}. Choose its source id with --source.`,
  ));
}
