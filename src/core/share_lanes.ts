import { laneOfKey } from "./lanes.ts";

/** A lane as one supervisor sees it. */
export type LaneView =
  | { readonly kind: "Mine" }
  /** Somebody else leads it, or this supervisor is backing off from it or letting it go. */
  | { readonly kind: "Unavailable" }
  | { readonly kind: "Free"; readonly forMs: number };

/** What a supervisor does about a projector's lanes. */
export interface Moves {
  readonly take: readonly number[];
  readonly shed: readonly number[];
  /** Some member has left its share untaken, so all others must show that they are alive. */
  readonly rollCall: boolean;
}

/** How long a free lane is left to the members that have less than their share. */
export const UNCLAIMED_MS = 700;

/**
 * Moves one member towards an even share. Shares are counts and not particular lanes, so that a
 * member's arrival moves as few as it can. A wrong list of members costs balance, never a lane.
 */
export function shareLanes(
  projector: string,
  lanes: readonly LaneView[],
  me: string,
  members: readonly string[],
): Moves {
  const all = [...new Set([me, ...members])].sort();
  // The name decides who gets the odd lanes, or one member would get those of every projector.
  const rank = (all.indexOf(me) + laneOfKey(projector, all.length)) % all.length;
  const [even, odd] = [Math.floor(lanes.length / all.length), lanes.length % all.length];
  const share = even + (rank < odd ? 1 : 0);
  // Each member starts looking at another lane, so that they seldom ask for the same one.
  const first = rank * even + Math.min(rank, odd);
  const where = (test: (view: LaneView) => boolean): number[] =>
    lanes.map((_, step) => (first + step) % lanes.length).filter((lane) => test(lanes[lane]));

  const mine = where(({ kind }) => kind === "Mine");
  const due = where(({ kind }) => kind === "Free").slice(0, Math.max(share - mine.length, 0));
  const unclaimed = where((view) => view.kind === "Free" && view.forMs >= UNCLAIMED_MS)
    .filter((lane) => !due.includes(lane));
  const rollCall = unclaimed.length > 0;
  return { take: [...due, ...unclaimed], shed: rollCall ? [] : mine.slice(share), rollCall };
}
