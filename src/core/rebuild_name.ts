const SUFFIX = " (rebuild)";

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
