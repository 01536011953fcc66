import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import fc from "fast-check";
import { err, ok } from "neverthrow";
import * as v from "valibot";
import { decodeEvent } from "../../src/core/decode_event.ts";
import { unwrap, unwrapErr } from "../support/unwrap.ts";
import { forAll } from "./property.ts";

const ref = { id: "id", position: 7, stream: "s", version: 2, type: "paid" };
const stored = (data, more) => (
  { ...ref, data: JSON.stringify(data), metadata: null, recordedAt: 1000, ...more }
);
const amount = v.object({ cents: v.pipe(v.number(), v.transform(BigInt)) });
const events = { paid: amount };
const fail = () => {
  throw new Error("no");
};

Deno.test("a reader gets the schema's output in a full envelope", () => {
  assertEquals(
    unwrap(decodeEvent({ events }, stored({ cents: 5 }))),
    { ...ref, data: { cents: 5n }, metadata: {}, recordedAt: new Date(1000) },
  );
});

Deno.test("any JSON comes back equal, as a fresh copy each time", () => {
  forAll(fc.json(), (data) => {
    const event = stored(null, { data: `[${data}]` });
    unwrap(decodeEvent({}, event)).data.push("spoilt");
    assertEquals(unwrap(decodeEvent({}, event)).data, [JSON.parse(data)]);
  });
});

Deno.test("an upcast sees the envelope, and runs before the schema", () => {
  const upcast = ({ data, metadata }) => metadata.old ? { cents: data.euros * 100 } : data;
  const decoding = { events: { paid: { schema: amount, upcast } } };
  const old = stored({ euros: 2 }, { metadata: '{"old":true}' });
  assertEquals(unwrap(decodeEvent(decoding, old)).data, { cents: 200n });
  assertEquals(unwrap(decodeEvent(decoding, stored({ cents: 2 }))).data, { cents: 2n });
});

Deno.test("decode replaces the schemas, and may give a Result", () => {
  for (const wrap of [(event) => event, ok]) {
    const decode = (envelope) => wrap({ ...envelope, data: "own" });
    assertEquals(unwrap(decodeEvent({ events, decode }, stored(null))).data, "own");
  }
});

Deno.test("each way of not decoding names the event and the cause, and not the payload", () => {
  const cases = [
    [{ events }, stored({ cents: "secret" }), "data.cents must be number"],
    [{ events }, stored({}), "data.cents is missing"],
    [{ events }, stored({ cents: 1.5 }), "a transform threw"],
    [{ events }, stored(0, { data: "secret" }), "not JSON"],
    [{ events }, stored(0, { data: null }), "not JSON"],
    [{ events }, stored(0, { metadata: '["secret"]' }), "metadata is not a JSON object"],
    [{ events }, stored(0, { type: "toString" }), "not in events"],
    [{ events: { paid: { schema: amount, upcast: fail } } }, stored(0), "upcast"],
    [
      { events: { paid: { schema: v.object({}), upcast: async () => await fail() } } },
      stored(0),
      "async",
    ],
    [{ decode: fail }, stored(0), "decode failed (no)"],
    [{ decode: () => err("no") }, stored(0), "decode failed (no)"],
    [{ decode: ({ data }) => data }, stored("secret"), "must return an event"],
    [{ decode: ({ data }) => v.parse(amount, data) }, stored({ cents: "secret" }), "be number"],
    [{ decode: ({ data }) => JSON.parse(data) }, stored("secret"), "SyntaxError"],
  ];
  for (const [decoding, event, reason] of cases) {
    const error = unwrapErr(decodeEvent(decoding, event), "Decode");
    assertEquals(error.event, { ...ref, type: event.type });
    assertStringIncludes(error.message, reason);
    assert(!error.message.includes("secret"), error.message);
  }
});
