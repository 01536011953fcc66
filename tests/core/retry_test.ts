import { assertEquals, assertMatch, assertObjectMatch } from "@std/assert";
import fc from "fast-check";
import { backoff, decideRetry, retryPolicy, retryProblem } from "../../src/core/retry.ts";
import { unwrap, unwrapErr } from "../support/unwrap.ts";
import { forAll } from "./property.ts";

const event = { id: "id", position: 7, stream: "s", version: 2, type: "t", data: "secret" };
const error = new Error("no");
const decide = (onError, attempt = 1) =>
  decideRetry({ name: "p", onError }, { error, event, attempt }, retryPolicy(), 0);

Deno.test("by default the wait doubles from 100 ms up to 30 s", () => {
  const waits = [1, 2, 3, 9, 10, 5000].map((attempt) => backoff(retryPolicy(), attempt, 0));
  assertEquals(waits, [100, 200, 400, 25_600, 30_000, 30_000]);
});

Deno.test("jitter takes off at most half, and no wait passes the cap", () => {
  const random = fc.double({ min: 0, max: 1, noNaN: true });
  forAll(fc.nat(), fc.nat(), fc.nat(2000), random, (initialDelayMs, maxDelayMs, tries, random) => {
    const policy = retryPolicy({ initialDelayMs, maxDelayMs });
    const [full, wait] = [0, random].map((random) => backoff(policy, tries + 1, random));
    return Number.isInteger(wait) && wait >= full / 2 && wait <= full && full <= maxDelayMs;
  });
});

Deno.test("a failure is Fatal by default, and its error names the event without its payload", () => {
  assertEquals(unwrapErr(decide(undefined)), {
    kind: "Application",
    message: 'Projector "p" failed on the "t" event at position 7 (stream "s", version 2): no.',
    event: { id: "id", position: 7, stream: "s", version: 2, type: "t" },
    cause: error,
  });
});

Deno.test("Retry is bounded by the policy, and Skip and Stop are not", () => {
  assertObjectMatch(unwrap(decide(() => "Retry", 4)), { kind: "Retry", delayMs: 800 });
  assertEquals(unwrapErr(decide(() => "Retry", 5), "RetryExhausted").attempts, 5);
  for (const kind of ["Skip", "Stop"]) assertEquals(unwrap(decide(() => kind, 5)).kind, kind);
});

Deno.test("an onError that throws, rejects or gives no decision is Fatal", () => {
  const faulty = [
    () => null.a,
    () => Promise.reject(1),
    () => Promise.resolve("Skip"),
    () => "skip",
  ];
  for (const onError of faulty) {
    assertMatch(unwrapErr(decide(onError), "Application").message, /Its onError/);
  }
});

Deno.test("a policy that cannot be followed is refused", () => {
  for (const given of [{ maxAttempts: 0 }, { initialDelayMs: NaN }, { maxDelayMs: 2 ** 31 }]) {
    assertMatch(retryProblem(given), new RegExp(`^retry.${Object.keys(given)}`));
  }
});
