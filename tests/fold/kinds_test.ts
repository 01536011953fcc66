import { assert, assertEquals } from "@std/assert";
import fc from "fast-check";
import * as v from "valibot";
import {
  type EventOf,
  eventStore,
  foldProjector,
  projectionStore,
  projector,
  runProjection,
  statement,
  statementProjector,
} from "../../mod.ts";
import { testDatabase, unwrap } from "../support/mod.ts";
import { dump } from "./setup.ts";

const account = v.string();
const events = {
  paid: v.object({ account, cents: v.number(), note: v.string() }),
  moved: v.object({ from: account, to: account, cents: v.number() }),
  closed: v.object({ account }),
  audited: v.object({}),
};

/** Fails for good on events marked `always`, and on first tries of those marked `once`. */
function faults(stream: string) {
  const retried = new Set<number>();
  return {
    definition: {
      selection: { id: stream, streams: { prefix: stream } },
      events,
      onError({ event, attempt }: { event: EventOf<typeof events>; attempt: number }) {
        retried.add(event.position);
        return attempt === 1 ? "Retry" as const : "Skip" as const;
      },
    },
    trip({ metadata: { fails }, position }: EventOf<typeof events>) {
      if (fails === "always" || fails === "once" && !retried.has(position)) throw new Error("no");
    },
  };
}

function sqlFor(table: string, event: EventOf<typeof events>) {
  const pay = (id: string, cents: number, note: string) => [{
    text: `insert into ${table} values ($1, 0, '') on conflict do nothing`,
    values: [id],
  }, {
    text: `update ${table} set cents = cents + $2, notes = notes || $3 where id = $1`,
    values: [id, cents, note],
  }];
  switch (event.type) {
    case "paid":
      return pay(event.data.account, event.data.cents, event.data.note);
    case "moved": {
      const { from, to, cents } = event.data;
      return [...pay(from, -cents, ""), ...pay(to, cents, "")];
    }
    case "closed":
      return [{ text: `delete from ${table} where id = $1`, values: [event.data.account] }];
    case "audited":
      return [statement`select 1`];
  }
}

function threeKinds(stream: string) {
  const [a, b, c] = [faults(stream), faults(stream), faults(stream)];
  return {
    by_apply: projector({
      ...a.definition,
      name: `apply-${stream}`,
      async apply(event, { tx }) {
        for (const { text, values } of sqlFor("by_apply", event)) await tx.unsafe(text, values);
        a.trip(event);
      },
    }),
    by_statements: statementProjector({
      ...b.definition,
      name: `statements-${stream}`,
      statements: (event) => (b.trip(event), sqlFor("by_statements", event)),
    }),
    by_fold: foldProjector({
      ...c.definition,
      name: `fold-${stream}`,
      table: "by_fold",
      keyColumn: "id",
      state: v.object({ cents: v.number(), notes: v.string() }),
      key(event) {
        if (event.type === "audited") return void c.trip(event);
        return event.type === "moved" ? [event.data.from, event.data.to] : event.data.account;
      },
      evolve(state = { cents: 0, notes: "" }, event, key) {
        c.trip(event);
        if (event.type === "paid") {
          return { cents: state.cents + event.data.cents, notes: state.notes + event.data.note };
        }
        if (event.type !== "moved") return null;
        return {
          ...state,
          cents: state.cents + event.data.cents * (key === event.data.to ? 1 : -1),
        };
      },
    }),
  };
}

const accounts = fc.shuffledSubarray(["a", "b", "c"], { minLength: 2 });
const cents = fc.integer({ min: -20, max: 60 });
const event = fc.tuple(
  fc.constantFrom("paid", "paid", "paid", "moved", "moved", "closed", "audited"),
  accounts,
  cents,
  fc.constantFrom("", "x", "yz", "\0"),
  fc.constantFrom("once", "always", ...Array(12).fill("never")),
).map(([type, [from, to], cents, note, fails]) => ({
  type,
  data: { account: from, from, to, cents, note },
  metadata: { fails },
}));

Deno.test("the three kinds give identical tables for random logs with random failures", async () => {
  await using db = await testDatabase();
  const store = eventStore(db.sql, { events });
  const destination = projectionStore(db.sql);
  unwrap(await store.migrate());
  unwrap(await destination.migrate());
  let runs = 0;
  const totals = { processed: 0, skipped: 0 };
  await fc.assert(
    fc.asyncProperty(
      fc.array(event, { minLength: 20, maxLength: 50, size: "max" }),
      fc.constantFrom(1, 3, 7, 1000),
      async (log, maxEventsPerTransaction) => {
        const stream = `log-${++runs}.`;
        unwrap(await store.append({ stream, expect: 0, events: log }));
        const results = [];
        for (const [table, kind] of Object.entries(threeKinds(stream))) {
          await db.sql.unsafe(`drop table if exists ${table}; create table ${table} (
            id text primary key, cents int not null check (cents >= 0), notes varchar(6))`);
          const outcome = unwrap(
            await runProjection(kind, {
              source: store.source("primary"),
              destination,
              maxEventsPerTransaction,
              retry: { initialDelayMs: 0 },
            }),
          );
          results.push({ outcome, rows: await dump(db.sql, table) });
        }
        assertEquals(results[1], results[0]);
        assertEquals(results[2], results[0]);
        totals.processed += results[0].outcome.processed;
        totals.skipped += results[0].outcome.skipped;
      },
    ),
    { seed: 4, numRuns: Number(Deno.env.get("FOLD_RUNS") ?? 8) },
  );
  assert(totals.processed > totals.skipped && totals.skipped > 0);
});
