import { assertEquals, assertMatch, assertRejects } from "@std/assert";
import { AssertionError } from "node:assert";
import { err } from "neverthrow";
import * as v from "valibot";
import { skipEvent } from "../../src/core/handler.ts";
import { eventBuilder, handlerSpec } from "../../src/testing/mod.ts";

const events = { paid: v.pipe(v.number(), v.transform(BigInt)), other: v.null() };
const event = eventBuilder(events);
const [one, two] = [event("paid", 1), event("paid", 2)];

Deno.test("a handler gets the selected events, decoded, after the given ones", async () => {
  const seen = [];
  const handler = ({ data, stream }, { subscription }) => seen.push([data, stream, subscription]);
  await handlerSpec(handler, { events, name: "mail", types: ["paid"], streams: { prefix: "a-" } })
    .given(one).when(event("other", null), { ...one, stream: "b" }, two).thenOutcomes("Handled");
  assertEquals(seen, [[1n, "a-1", "mail"], [2n, "a-1", "mail"]]);
});

Deno.test("a failure is tried again on a clean payload, until the handler skips it", async () => {
  const handler = ({ data }, { attempt }) => {
    assertEquals(data.pop(), 1);
    return attempt < 3 ? err("down") : skipEvent();
  };
  const { waits } = await handlerSpec(handler, { retry: { initialDelayMs: 9000 } })
    .when({ type: "any", data: [1] }).thenOutcomes("Failed", "Failed", "Skipped");
  assertEquals(waits, [9000, 18_000]);
});

Deno.test("an event that keeps failing, or does not decode, holds up the rest", async () => {
  await handlerSpec(() => null.a, { attempts: 2 }).when(one, two).thenOutcomes("Failed", "Failed");
  const { attempts } = await handlerSpec(() => {}, { events, attempts: 1 })
    .when({ type: "paid", data: "1" }, two).thenOutcomes("Failed");
  assertEquals(attempts[0].error.kind, "Decode");
});

Deno.test("an unexpected failure is shown with its cause", async () => {
  const spec = handlerSpec(() => err("mail is down"));
  const cases = [
    [() => spec.when(one).thenOutcomes("Handled"), /Failed[^]*Handled[^]*mail is down/],
    [() => spec.given(one).when().thenOutcomes(), /The given events.*mail is down/],
    [() => handlerSpec(() => {}, { events, types: ["payed"] }).when().run(), /not in events/],
  ];
  for (const [run, shown] of cases) {
    assertMatch((await assertRejects(run, AssertionError)).message, shown);
  }
});
