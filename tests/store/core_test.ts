import { Buffer } from "node:buffer";
import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import fc from "fast-check";
import { ok } from "neverthrow";
import * as v from "valibot";
import type { Write } from "../../src/core/append.ts";
import { checkWrites, writesOf } from "../../src/core/check_writes.ts";
import { planCommand } from "../../src/core/command.ts";
import type { Envelope, EventSchemas } from "../../src/core/event.ts";
import { toJson } from "../../src/core/to_json.ts";
import { unwrap, unwrapErr } from "../support/unwrap.ts";
import { range, write } from "./setup.ts";

const seed = { seed: 7, numRuns: 300 };

function checked(writes: unknown, events?: EventSchemas) {
  const newId = () => crypto.randomUUID();
  const context = { events, stamp: undefined, now: 0, newId, byteLength: Buffer.byteLength };
  return checkWrites(writes as Write, context);
}

Deno.test("whatever becomes JSON parses back equal", () => {
  const anything = fc.anything({
    stringUnit: "binary",
    ...{ withBigInt: true, withBoxedValues: true, withDate: true, withMap: true },
    ...{ withSet: true, withSparseArray: true, withTypedArray: true },
  });
  fc.assert(
    fc.property(anything, (value) => {
      const json = toJson(value);
      if (json.isOk() && !json.value.trimmed) assertEquals(JSON.parse(json.value.text), value);
    }),
    seed,
  );
  fc.assert(fc.property(fc.jsonValue(), (value) => toJson(value).isOk()), seed);
  assertEquals(unwrap(toJson({ a: [-0], b: undefined })).text, '{"a":[-0]}');
});

Deno.test("what JSON would change is refused with its path, and without its value", () => {
  const cycle: Record<string, unknown> = {};
  cycle.x = [cycle];
  assertEquals(unwrapErr(toJson(cycle)), { path: ".x[0]", reason: "contains itself" });
  const bad = [
    ...[NaN, Infinity, 1234n, undefined, Symbol("1234"), () => 1234, new Map(), new Date(1234)],
    ...[new (class Money {})(), { [Symbol()]: 1 }, Object.assign([], { named: 1 })],
    Object.create({ inherited: 1 }),
  ];
  for (const value of bad) {
    const error = unwrapErr(checked(write("s", 0, { a: [1, value] })), "InvalidEvent");
    assertEquals(error.path, "events[0].data.a[1]");
    assert(!error.message.includes("1234"));
  }
});

Deno.test("each limit is kept exactly", () => {
  const nested = (depth: number) => range(depth).reduce<unknown>((inner) => [inner], 0);
  const bytes = (size: number) => "é".repeat(size / 2 - 1);
  const MiB = 1024 * 1024;
  const full = range(8).fill(0).map(() => bytes(8 * MiB));
  const pairs = [
    [write("s", 0, nested(200)), write("s", 0, nested(201)), "200 levels"],
    [write("😀".repeat(255), 0), write("x".repeat(256), 0), "255"],
    [write("s", 0, full[0]), write("s", 0, `${full[0]}x`), "8 MiB"],
    [write("s", 0, ...full), [write("s", 0, ...full), write("t", 0, 1)], "64 MiB"],
    [
      write("s", 0, ...range(100_000)),
      [write("t", 0, 1), write("s", 0, ...range(100_000))],
      "100,000",
    ],
  ] as const;
  for (const [at, past, limit] of pairs) {
    unwrap(checked(at));
    assertStringIncludes(unwrapErr(checked(past)).message, limit);
  }
  const doubling = range(100).reduce<unknown>((inner) => [inner, inner], "x".repeat(1000));
  assertStringIncludes(unwrapErr(toJson(doubling)).reason, "8 MiB");
});

Deno.test("a malformed write or event is named", () => {
  const expects = [undefined, -1, 1.5, "1", null].map((expect) => ({
    stream: "s",
    expect,
    events: [],
  }));
  for (
    const bad of [null, [1], write("", 0), write("\0", 0), { stream: "s", expect: 0 }, ...expects]
  ) {
    unwrapErr(checked(bad), "Configuration");
  }
  const good = { id: crypto.randomUUID(), type: "t", data: 1 };
  const faults = [
    [null, ""],
    [{ data: 1 }, ".type"],
    [{ type: "t" }, ".data"],
    [{ ...good, id: "1" }, ".id"],
    [{ ...good, id: good.id.toUpperCase() }, ".id"],
    [{ type: "t", data: 1, metadata: [] }, ".metadata"],
    [{ type: "t", data: 1, metadata: { at: new Date() } }, ".metadata.at"],
  ];
  for (const [event, path] of faults) {
    const result = checked({ stream: "s", expect: 0, events: [good, event] });
    assertEquals(unwrapErr(result, "InvalidEvent").path, `events[1]${path}`);
  }
});

Deno.test("an event is refused when a reader could not decode it", () => {
  const schema = v.object({ n: v.number() });
  const refuses = (entry: EventSchemas[string], data: unknown) =>
    checked(write("s", 0, data), { noted: entry }).isErr();
  assert(!refuses(v.object({ n: v.optional(v.number()) }), { n: undefined }));
  assert(refuses(v.object({ n: v.unknown() }), { n: undefined }));
  assert(refuses(v.pipe(schema, v.transform(() => JSON.parse(""))), { n: 1 }));
  assert(!refuses({ schema, upcast: ({ data }) => data }, { n: 1 }));
  assert(refuses({ schema, upcast: ({ data }) => ({ n: data }) }, { n: 1 }));
  assert(refuses({ schema, upcast: ({ data }) => ({ n: data }) }, 1));
  assertEquals(
    unwrapErr(checked(write("s", 0, 1), { schema }), "InvalidEvent").path,
    "events[0].type",
  );
});

Deno.test("the writes of a checked append check as the same append", () => {
  const event = fc.record(
    { type: fc.constant("t"), data: fc.jsonValue(), metadata: fc.record({ a: fc.jsonValue() }) },
    { requiredKeys: ["type", "data"] },
  );
  const writes = fc.array(fc.record({
    stream: fc.string({ minLength: 1 }),
    expect: fc.nat(),
    events: fc.array(event, { maxLength: 3 }),
  }));
  fc.assert(
    fc.property(writes, (writes) => {
      const first = unwrap(checked(writes));
      assertEquals(unwrap(checked(writesOf(first))).writes, first.writes);
    }),
    seed,
  );
});

Deno.test("a plan folds in position order, keeps the decided order and guards every stream", () => {
  const streams = ["a", "b", "c"];
  const some = fc.array(fc.constantFrom(...streams));
  fc.assert(
    fc.property(some, some, (log, decided) => {
      const histories = streams.map((stream) => {
        const events = log.map((stream, position) => ({ stream, position }) as Envelope)
          .filter((event) => event.stream === stream);
        return { stream, events, version: events.length };
      });
      const { writes } = unwrap(planCommand(
        {
          initial: (): string[] => [],
          evolve: (seen, { stream }) => [...seen, stream],
          decide: (_, data) => ok(decided.map((stream) => ({ stream, type: "t", data }))),
        },
        null,
        histories,
      ));
      const after = [...log];
      for (const { stream, expect, events } of writes) {
        assertEquals(expect, after.filter((each) => each === stream).length);
        for (const { data } of events) (assertEquals(data, log), after.push(stream));
      }
      assertEquals(after, [...log, ...decided]);
      assertEquals(new Set(writes.map(({ stream }) => stream)), new Set(streams));
    }),
    seed,
  );
});
