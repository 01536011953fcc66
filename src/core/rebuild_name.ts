import type { Projector } from "./projector.ts";

const SUFFIX = " (rebuild)";

// No definition of a user's can have this key, so none can pass for a rebuild's.
const REBUILDS = Symbol("rebuilds");

/**
 * The name under which a projector's rebuild keeps its progress, leadership and dead letters. No
 * projector may have such a name. It can be longer than a projector's, so don't check it as one.
 */
export function rebuildName(projector: string): string {
  return projector + SUFFIX;
}

/** The projector whose rebuild has this name, or `undefined` when it is no rebuild's name. */
export function rebuiltProjector(name: string): string | undefined {
  return name.endsWith(SUFFIX) ? name.slice(0, -SUFFIX.length) : undefined;
}

/** A projector under its rebuild's name, which the runner's parts accept from here alone. */
export function asRebuild(projector: Projector): Projector {
  const renamed = { ...projector, name: rebuildName(projector.name), [REBUILDS]: projector.name };
  return renamed;
}

/** The name that the user gave a projector, also once it has been through {@link asRebuild}. */
export function usersName(projector: Projector): string {
  return (projector as { [REBUILDS]?: string } | undefined)?.[REBUILDS] ?? projector?.name;
}
