import { createHash } from "node:crypto";

/** Choices that depend only on a seed. */
export interface Random {
  /** A whole number from `low` to `high`, both included. */
  between(low: number, high: number): number;
  pick<Item>(items: readonly Item[]): Item;
  /** A key, with a chance in proportion to its weight. */
  weighted<Key extends string>(weights: Partial<Record<Key, number>>): Key;
}

/** Makes a {@link Random}. */
export function seeded(seed: string): Random {
  let drawn = 0;
  const between: Random["between"] = (low, high) =>
    low + createHash("md5").update(`${seed}/${drawn++}`).digest().readUInt32BE() % (high - low + 1);
  const pick: Random["pick"] = (items) => items[between(0, items.length - 1)];
  return {
    between,
    pick,
    weighted: (weights) =>
      pick(Object.entries(weights).flatMap(([key, weight]) => Array(weight).fill(key))) as never,
  };
}
