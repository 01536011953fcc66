import { assert, assertEquals } from "@std/assert";
import * as v from "valibot";
import type { Envelope } from "../../src/core/event.ts";
import type { ReadStreamOptions } from "../../src/store/event_reader.ts";
import { eventStore } from "../../src/store/event_store.ts";
import { unwrap, unwrapErr } from "../support/mod.ts";
import { range, setup, write } from "./setup.ts";

Deno.test("a stream reads forwards, backwards, from a version and limited", async () => {
  await using t = await setup();
  unwrap(await t.store.append([write("a", 0, 1, 2), write("b", 0, 0), write("a", 2, 3, 4)]));
  const cases: [ReadStreamOptions, number[]][] = [
    [{}, [1, 2, 3, 4]],
    [{ from: 3 }, [3, 4]],
    [{ from: 2, limit: 2 }, [2, 3]],
    [{ from: 5 }, []],
    [{ limit: 0 }, []],
    [{ direction: "backwards" }, [4, 3, 2, 1]],
    [{ direction: "backwards", limit: 1 }, [4]],
    [{ direction: "backwards", from: 2 }, [2, 1]],
  ];
  for (const [options, expected] of cases) {
    const { events, version } = unwrap(await t.store.readStream("a", options));
    assertEquals([events.map(({ data }) => data), version], [expected, 4]);
    assertEquals((await Array.fromAsync(t.store.iterateStream("a", options))).map(unwrap), events);
  }
  assertEquals(unwrap(await t.store.readStream("none")), { events: [], version: 0 });
  const [{ at }] = await t.sql`select recorded_at as at from tidemark.events limit 1`;
  assertEquals(unwrap(await t.store.readStream("a")).events[0].recordedAt, at);
});

Deno.test("the log pages by selection, past what the selection leaves out", async () => {
  await using t = await setup();
  const writes = [write("a", 0, 1, 2, 3), write("b", 0, ...range(21_000)), write("a", 3, 4)];
  const { position } = unwrap(await t.store.append(writes));
  const streams = { pattern: "a" };
  const first = unwrap(await t.store.readAll({ streams, limit: 3 }));
  const second = unwrap(await t.store.readAll({ streams, after: first.position }));
  const shown = [first, second].map((page) => [page.events.map(({ data }) => data), page.done]);
  assertEquals(shown, [[[1, 2, 3], false], [[4], true]]);
  assertEquals(
    unwrap(await t.store.readAll({ types: ["other"] })),
    { events: [], position, done: true },
  );
  assertEquals((await Array.fromAsync(t.store.iterateAll({ after: 1, limit: 1500 }))).length, 1500);
});

Deno.test("iterators fetch large events a few at a time, and end where the log did", async () => {
  await using t = await setup();
  const large = "x".repeat(512 * 1024);
  unwrap(await t.store.append(write("a", 0, ...range(9).map(() => large))));
  assertEquals(unwrap(await t.store.readAll()).events.length, 4);
  let pages = 0;
  const debug = (_: number, text: string) => pages += Number(/read_(page|stream)/.test(text));
  const store = eventStore(t.connect({ debug }));
  for (
    const [events, length] of [[store.iterateStream("a"), 9], [store.iterateAll(), 10]] as const
  ) {
    const versions = [];
    pages = 0;
    for await (const event of events) {
      if (versions.push(unwrap(event).version - 1) > 1) continue;
      assertEquals(pages <= 2, true, "no more than one page is read ahead");
      unwrap(await store.append(write("a", "any", 0)));
    }
    assertEquals([versions, pages], [range(length), 3]);
  }
});

Deno.test("reads upcast old events, and stop at one that does not fit", async () => {
  await using t = await setup();
  const upcast = ({ data }: Envelope) => typeof data === "number" ? { n: data } : data;
  const schema = v.object({ n: v.pipe(v.number(), v.transform(String)) });
  const store = eventStore(t.sql, { events: { noted: { schema, upcast } } });
  unwrap(await t.store.append(write("a", 0, 1)));
  unwrap(await store.append(write("a", 1, { n: 2 }) as never));
  const expected = [{ n: "1" }, { n: "2" }];
  assertEquals(unwrap(await store.readStream("a")).events.map(({ data }) => data), expected);
  assertEquals(unwrap(await store.readAll()).events.map(({ data }) => data), expected);

  unwrap(await t.store.append(write("a", 2, "bad", 4)));
  assertEquals(unwrapErr(await store.readStream("a"), "Decode").event.version, 3);
  unwrapErr(await store.readAll(), "Decode");
  assertEquals((await Array.fromAsync(store.iterateAll())).map((r) => r.isOk()), [
    true,
    true,
    false,
  ]);
});

Deno.test("bad read options are refused", async () => {
  await using t = await setup();
  const results = await Promise.all([
    t.store.readStream(""),
    t.store.readStream("a", { from: -1 }),
    t.store.readStream("a", { direction: "up" as never }),
    t.store.readAll({ limit: 0 }),
    t.store.readAll({ after: 1.5 }),
    t.store.readAll({ streams: { pattern: "[" } }),
  ]);
  assert(results.every((result) => result.isErr() && result.error.kind === "Configuration"));
});
