// What every Source promises, checked on the one in memory and the one on PostgreSQL.
import { assert, assertEquals, assertNotEquals, assertObjectMatch } from "@std/assert";
import { err } from "neverthrow";
import { eventStore } from "../../mod.ts";
import { cursorAt, START } from "../../src/core/source.ts";
import { memoryLog } from "../../src/testing/mod.ts";
import { gate, testDatabase, until, unwrap, unwrapErr } from "../support/mod.ts";

const event = (stream, type = "t", data = 0) => ({ stream, type, data });
const streamsOf = ({ events }) => events.map(({ stream }) => stream);

/** Each contract gets `source`, `append(...events)`, `begin(event)` and `read(request)`. */
const contracts = {
  async "an empty log rests at 0"({ source, read }) {
    const start = { position: 0, eventId: null };
    assertObjectMatch(unwrap(await source.horizon()), { ...start, head: start });
    assertObjectMatch(unwrap(await source.seek(9)), { ...start, count: 0 });
    const { events, end } = await read();
    assertEquals([events, end.position, end.count], [[], 0, 0]);
    assertEquals(unwrap(await source.blocker()), null);
    assertEquals(source.id, "primary");
    assertEquals(unwrap(await source.storeId()), unwrap(await source.storeId()));
  },

  async "events come in order, with versions, counts and their exact payloads"({ append, read }) {
    const data = { text: "007\0\ud83d", user_id: 1, userId: [null] };
    await append({ ...event("a", "t", data), metadata: { by: "x" } }, event("b"), event("a"));
    const { events, end } = await read();
    assertEquals(events.map((e) => [e.stream, e.version, e.count]), [
      ["a", 1, 1],
      ["b", 1, 2],
      ["a", 2, 3],
    ]);
    assertEquals([JSON.parse(events[0].data), JSON.parse(events[0].metadata)], [data, { by: "x" }]);
    assertEquals(events[1].metadata, null);
    assert(Number.isInteger(events[0].recordedAt));
    assertEquals(end, cursorAt(events[2], { end }));
  },

  async "a filter is literal, and the page ends past what it leaves out"({ append, read }) {
    const names = ["a_b", "axb", "a%", "a\\", "A_b", "é😀", "a\nb", "]"];
    await append(...names.map((name) => event(name)), event("z", "u"));
    const cases = [
      [{ types: ["u", "v"] }, ["z"]],
      [{ streams: { prefix: "a_" } }, ["a_b"]],
      [{ streams: { prefix: "a%" } }, ["a%"]],
      [{ streams: { prefix: "a\\" } }, ["a\\"]],
      [{ streams: { pattern: "a?b" } }, ["a_b", "axb", "a\nb"]],
      [{ streams: { pattern: "[!a-z]*" } }, ["A_b", "é😀", "]"]],
      [{ streams: { pattern: "??" } }, ["a%", "a\\", "é😀"]],
      [{ streams: { pattern: "[]\\]" } }, ["]"]],
      [{ types: ["t"], streams: { prefix: "z" } }, []],
    ];
    for (const [filter, expected] of cases) {
      const page = await read({ filter });
      assertEquals([streamsOf(page), page.end.count], [expected, 9]);
    }
  },

  async "pages of any size give each selected event once"({ append, read }) {
    await append(...[..."abaabbbaab"].map((stream) => event(stream, "t", "x".repeat(98))));
    const limits = [[{ maxEvents: 1 }, 1], [{ maxEvents: 2 }, 2], [{ maxBytes: 1 }, 1]];
    for (const [limit, most] of [...limits, [{ maxBytes: 200 }, 2], [{ maxBytes: 201 }, 3]]) {
      const pages = [];
      for (let after = START; after.count < 10;) {
        const { events, end } = await read({
          after,
          filter: { streams: { prefix: "a" } },
          ...limit,
        });
        assert(end.position > after.position);
        pages.push(events.map(({ count }) => count));
        after = end;
      }
      assertEquals([pages.flat(), pages[0].length], [[1, 3, 4, 8, 9], most]);
    }
  },

  async "a read stops at the horizon that it is given"({ source, append, read }) {
    await append(event("a"));
    const horizon = unwrap(await source.horizon());
    await append(event("b"));
    assertEquals(streamsOf(await read({ horizon })), ["a"]);
    const { end } = await read();
    assertEquals(await read({ horizon, after: end }), { events: [], end });
  },

  async "an open append holds the horizon until it commits"({ source, append, begin, read }) {
    await append(event("a"));
    const open = await begin(event("b"));
    await append(event("c"));
    const { position, head } = unwrap(await source.horizon());
    const first = await read();
    assertEquals([streamsOf(first), first.end.position], [["a"], position]);
    assert(head.position > position);
    assertEquals(unwrap(await source.seek(head.position)), first.end);
    assertNotEquals(unwrap(await source.blocker()), null);
    await open.commit();
    assertEquals(streamsOf(await read({ after: first.end })), ["b", "c"]);
    assertEquals(unwrap(await source.blocker()), null);
  },

  async "a rollback leaves a gap that nothing rests in"({ source, append, begin, read }) {
    await append(event("a"));
    const open = await begin(event("lost"));
    await append(event("b"));
    await open.rollback();
    await (await begin(event("lost"))).rollback();
    const page = await read();
    const [a, b] = page.events;
    assertEquals([streamsOf(page), b.count, page.end.eventId], [["a", "b"], 2, b.id]);
    assertEquals(unwrap(await source.seek(b.position - 1)), cursorAt(a, page));
    assertEquals(unwrap(await source.seek(Number.MAX_SAFE_INTEGER)), page.end);
  },

  async "a horizon that the log does not bear out is stale"({ source, append, read }) {
    await append(event("a"));
    const horizon = unwrap(await source.horizon());
    for (
      const change of [{ epoch: "earlier" }, { eventId: crypto.randomUUID() }, { position: 9 }]
    ) {
      assertEquals(await read({ horizon: { ...horizon, ...change } }), "Stale");
    }
  },

  async "a cursor that the log does not bear out is rewound"({ append, read, attempt }) {
    await append(event("a"), event("b"));
    const { end } = await read();
    const changes = [{ eventId: crypto.randomUUID() }, { position: 9 }, { epoch: "old", count: 3 }];
    for (const change of changes) {
      unwrapErr(await attempt({ after: { ...end, ...change } }), "SourceRewound");
    }
    assertEquals(await read({ after: { ...end, epoch: "old" } }), { events: [], end });
  },

  async "two filters differ at the first event that only one takes"({ source, append, read }) {
    await append(event("a"), event("b", "u"), event("c", "u"));
    const { id, position, stream, version, type } = (await read()).events[1];
    const difference = async (through) =>
      unwrap(await source.firstDifference({ types: ["t"] }, { types: ["t", "u"] }, through));
    assertEquals(await difference(position + 9), { id, position, stream, version, type });
    assertEquals(await difference(position - 1), null);
  },

  async "appends wake a watcher until it stops"({ source, append }) {
    const wakes = [0, 0];
    const stops = [0, 1].map((watcher) => source.watch(() => wakes[watcher]++));
    const wakeMore = (seen) => until(async () => (await append(event("a")), wakes[1] > seen));
    await wakeMore(1);
    await stops[0]();
    const [stopped] = wakes;
    await wakeMore(wakes[1]);
    await stops[1]();
    assertEquals([stopped > 0, wakes[0]], [true, stopped]);
  },
};

function check(contract, log) {
  const attempt = async (request) => {
    const horizon = unwrap(await log.source.horizon());
    const defaults = { after: START, horizon, filter: {}, maxEvents: 100, maxBytes: 1e6 };
    return await log.source.read({ ...defaults, ...request });
  };
  return contract({ ...log, attempt, read: async (request) => unwrap(await attempt(request)) });
}

Deno.test("the source in memory keeps the contract", async (t) => {
  for (const [name, contract] of Object.entries(contracts)) {
    const log = memoryLog();
    await t.step(name, () => check(contract, { ...log, source: log.source("primary") }));
  }
});

Deno.test("the source on PostgreSQL keeps the contract", async (t) => {
  await using db = await testDatabase();
  const writes = (events) =>
    events.map(({ stream, ...event }) => ({ stream, expect: "any", events: [event] }));
  for (const [index, [name, contract]] of Object.entries(contracts).entries()) {
    const store = eventStore(db.sql, { schema: `contract_${index}` });
    unwrap(await store.migrate());
    const begin = async (event) => {
      const [held, verdict] = [gate(), {}];
      const ended = store.transaction(async (tx) => {
        unwrap(await store.append(writes([event]), { tx }));
        await held.wait();
        return verdict.result;
      });
      await Promise.race([held.reached, ended]);
      const end = (result) => (verdict.result = result, held.open(), ended);
      return { commit: () => end(), rollback: () => end(err("rolled back")) };
    };
    const append = async (...events) => unwrap(await store.append(writes(events)));
    await t.step(name, () => check(contract, { source: store.source("primary"), append, begin }));
  }
});
