import { assert, assertEquals } from "@std/assert";
import fc from "fast-check";
import { model, simulate } from "./simulation.ts";

// For a longer search: SIMULATION_RUNS=100000 SIMULATION_SEED=7 deno task test <this file>
const numRuns = Number(Deno.env.get("SIMULATION_RUNS") ?? 600);
const seed = Number(Deno.env.get("SIMULATION_SEED") ?? 1);

const weighted = (...pairs) =>
  fc.constantFrom(...pairs.flatMap(([value, weight]) => Array(weight).fill(value)));

const scenarios = fc.record({
  seed: fc.integer(),
  chaos: fc.constantFrom(0, 0.02, 0.1, 0.2),
  streams: fc.constantFrom("all", "prefix", "pattern"),
  lanes: fc.integer({ min: 1, max: 3 }),
  pageSize: fc.constantFrom(1, 2, 7, 1000),
  perTransaction: fc.constantFrom(1, 2, 5, 1000),
  maxAttempts: fc.integer({ min: 1, max: 5 }),
  events: fc.array(
    fc.record({
      stream: fc.constantFrom("a-1", "a-2", "a-3", "a-4", "b-0", "b-1", "b-2", "b-3"),
      type: weighted(["taken", 4], ["other", 1]),
      broken: weighted([false, 150], [true, 1]),
      fails: weighted([0, 16], [1, 3], [2, 1]),
      owned: fc.boolean(),
      decision: weighted(["Skip", 10], ["Retry", 10], ["Stop", 1], ["Fatal", 1]),
    }, { noNullPrototype: true }),
    { maxLength: 60, size: "max" },
  ),
});

Deno.test("whatever goes wrong, each lane ends as if it had taken one event at a time", async () => {
  const ends = new Set();
  const property = fc.asyncProperty(scenarios, async (scenario) => {
    for (let lane = 0; lane < scenario.lanes; lane++) {
      const { outcome, cursor, log } = await simulate(scenario, lane);
      assertEquals(outcome, model(scenario, log, lane));
      const passed = log.filter(({ position }) => position <= cursor.position);
      assertEquals([cursor.count, cursor.eventId], [passed.length, passed.at(-1)?.id ?? null]);
      if (outcome.at === undefined) assertEquals(passed.length, log.length);
      else assert(cursor.position < outcome.at);
      ends.add(outcome.end);
    }
  });
  await fc.assert(property, { numRuns, seed });
  assertEquals([...ends].sort(), [
    "Application",
    "CaughtUp",
    "Decode",
    "RetryExhausted",
    "Stopped",
  ]);
});

Deno.test("work for each event stays bounded, however many fail and wherever they fall", async () => {
  const length = 3000;
  for (const owned of [true, false]) {
    for (const [decision, lanes] of [["Skip", 1], ["Retry", 1], ["Skip", 3]]) {
      for (const every of [1, 2, 3, 17, 130, 1025]) {
        const events = Array.from({ length }, (_, index) => {
          const fails = (index + 1) % every === 0 ? 1 : 0;
          return { stream: `a-${index % 7}`, type: "taken", broken: false, fails, owned, decision };
        });
        const sizes = { pageSize: length, perTransaction: length, maxAttempts: 2, large: true };
        const scenario = { seed, chaos: 0, streams: "all", lanes, events, ...sizes };
        const { outcome, work, log } = await simulate(scenario, 0);
        assertEquals(outcome, model(scenario, log, 0));
        const shown = JSON.stringify({ owned, decision, every, work });
        assert(work.applies <= 8 * length && work.decodes <= 12 * length, shown);
      }
    }
  }
});
