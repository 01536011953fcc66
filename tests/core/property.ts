import fc from "fast-check";

/** Checks a property on a fixed seed. The last argument is the predicate. */
export function forAll(...arbitrariesThenPredicate) {
  fc.assert(fc.property(...arbitrariesThenPredicate), { seed: 1, numRuns: 500 });
}
