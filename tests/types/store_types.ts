import { err, ok, type Result } from "neverthrow";
import type postgres from "postgres";
import * as v from "valibot";
import type { Decider } from "../../src/core/decider.ts";
import type { EventLog } from "../../src/postgres/event_log.ts";
import { eventStore } from "../../src/store/event_store.ts";
import { runCommand } from "../../src/store/run_command.ts";

declare const sql: postgres.Sql<{ bigint: bigint }>;

const events = {
  opened: v.object({ at: v.pipe(v.string(), v.transform((text) => new Date(text))) }),
  paid: { schema: v.object({ cents: v.number() }), upcast: () => ({ cents: 0 }) },
};
const store = eventStore(sql, { events });
store satisfies EventLog;
const paid = { type: "paid", data: { cents: 1 } } as const;

export async function appends(): Promise<void> {
  await store.append({ stream: "s", expect: 0, events: [{ type: "opened", data: { at: "" } }] });
  await eventStore(sql).append({ stream: "s", expect: "any", events: [{ type: "x", data: 1 }] });
  await sql.begin((tx) => store.append({ stream: "s", expect: 0, events: [paid] }, { tx }));
  // @ts-expect-error: a misspelt type
  await store.append({ stream: "s", expect: 0, events: [{ ...paid, type: "payed" }] });
  // @ts-expect-error: another type's payload
  await store.append({ stream: "s", expect: 0, events: [{ ...paid, type: "opened" }] });
  // @ts-expect-error: expect is required
  await store.append({ stream: "s", events: [paid] });
  // @ts-expect-error: a client is not a transaction
  await store.append([], { tx: sql });

  const result = await store.append([]);
  if (result.isOk()) return;
  if (result.error.kind === "VersionConflict") result.error.actual satisfies number;
  if (result.error.kind === "CommitIndeterminate") await store.append(result.error.writes);
  // @ts-expect-error: an append cannot give this kind
  result.error.kind === "Decode";
}

export async function reads(): Promise<void> {
  for (const event of (await store.readStream("s"))._unsafeUnwrap().events) {
    if (event.type === "opened") event.data.at satisfies Date;
    // @ts-expect-error: not narrowed
    event.data.cents;
  }
  for await (const event of store.iterateAll({ types: ["paid"] })) {
    event._unsafeUnwrap().data.cents satisfies number;
  }
  // @ts-expect-error: a misspelt type
  await store.readAll({ types: ["payed"] });
}

export async function transactions(flag: boolean): Promise<void> {
  const mixed = await store.transaction(async (tx) => {
    const appended = await store.append([], { tx });
    if (appended.isErr()) return appended;
    return flag ? err({ kind: "Mine" as const }) : ok(appended.value.position);
  });
  mixed._unsafeUnwrap() satisfies number;
  mixed._unsafeUnwrapErr().kind === "Mine";
  mixed._unsafeUnwrapErr().kind === "VersionConflict";
  const listed = await store.transaction((tx) => [store.append([], { tx })]);
  listed._unsafeUnwrap()[0].isOk();
  listed._unsafeUnwrapErr().kind === "VersionConflict";
  (await store.transaction((tx) => tx`select 1`))._unsafeUnwrap().count satisfies number;
  await store.transaction(() => "plain") satisfies Result<string, { kind: string }>;
  // @ts-expect-error: the value keeps its type
  await store.transaction(() => "plain") satisfies Result<number, unknown>;
}

export async function commands(): Promise<void> {
  const pay: Decider<{ cents: number }, number, typeof events, "TooMuch"> = {
    initial: () => 0,
    evolve: (sum, event) => event.type === "paid" ? sum + event.data.cents : sum,
    decide: (data, sum) => sum > 9 ? err("TooMuch") : ok([{ type: "paid", data }]),
  };
  const result = await runCommand(store, pay, { cents: 1 }, { streams: "s" });
  if (result.isErr() && result.error.kind === "CommandRefused") {
    result.error.refusal satisfies "TooMuch";
  }
  // @ts-expect-error: not this decider's command
  await runCommand(store, pay, { cents: "1" }, { streams: "s" });
  const other = eventStore(sql, { events: { closed: v.null() } });
  // @ts-expect-error: not this decider's events
  await runCommand(other, pay, { cents: 1 }, { streams: "s" });
}
