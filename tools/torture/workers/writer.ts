// Appends in every way that a user can, and reports what it was told of each append.
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { err } from "neverthrow";
import type { Appended, Write } from "../../../src/core/append.ts";
import type { events } from "../models.ts";
import { seeded } from "../random.ts";
import { orders, report, sql, stopped, store, tolerate } from "./worker.ts";

type Writes = readonly Write<typeof events>[];
/** An append ends as stored, or as certainly not stored. */
type Way = (writes: Writes) => Promise<Appended | undefined>;

const CONCURRENT = 12;
const random = seeded(`${orders.seed}/${orders.name}`);
const versions = new Map<string, number>();
const linger = (): Promise<void> => sleep(random.between(5, 120));

/** Sends an append whose outcome is unknown again, until it is known. */
const resend: Way = async (writes) => {
  report({ kind: "Resent" });
  for (;; await sleep(50)) {
    const result = await store.append(writes);
    if (result.isOk()) return result.value;
    if (result.error.kind === "VersionConflict") return;
    tolerate(result.error, "CommitIndeterminate", "StreamLocked");
  }
};

const pool: Way = async (writes) => {
  const result = await store.append(writes);
  if (result.isOk()) return result.value;
  const { error } = result;
  if (error.kind === "CommitIndeterminate") return await resend(error.writes);
  if (error.kind === "VersionConflict") versions.set(error.stream, error.actual);
  else tolerate(error, "StreamLocked");
};

const inTransaction = (commit: boolean): Way => async (given) => {
  const writes = withIds(given);
  const result = await store.transaction(async (tx) => {
    const appended = await store.append(writes, { tx });
    await linger();
    return commit ? appended : err({ kind: "Unwanted" as const, message: "Rolled back." });
  });
  if (result.isOk()) return result.value;
  if (result.error.kind === "CommitIndeterminate") return await resend(writes);
  tolerate(result.error, "Unwanted", "StreamLocked", "SerializationFailure");
};

const inDriverTransaction: Way = (given) => {
  const writes = withIds(given);
  // The driver does not say whether a transaction that failed had been committed.
  return sql.begin(async (tx) => {
    const appended = await store.append(writes, { tx });
    if (appended.isErr()) throw appended.error;
    await linger();
    return appended.value;
  }).catch(() => resend(writes));
};

const ways = {
  pool,
  expecting: (writes) =>
    pool(writes.map((write) => ({ ...write, expect: versions.get(write.stream) ?? 0 }))),
  late: inTransaction(true),
  rolledBack: inTransaction(false),
  driver: inDriverTransaction,
} satisfies Record<string, Way>;

function withIds(writes: Writes): Writes {
  return writes.map((write) => ({
    ...write,
    events: write.events.map((event) => ({ ...event, id: crypto.randomUUID() })),
  }));
}

function compose(append: string): Writes {
  // A few streams are busy, so that appends meet each other's locks.
  const names = Array.from({ length: random.pick([1, 1, 1, 2, 5]) }, () => {
    const group = random.between(0, 15).toString(2).padStart(4, "0");
    return `${group}-${random.between(0, random.pick([1, 120, 120, 120]))}`;
  });
  const streams = [...new Set(names)];
  const each = random.between(1, random.pick([1, 4, 12, 80]));
  const size = each * streams.length;
  const amount = random.between(1, 100);
  return streams.map((stream) => ({
    stream,
    expect: "any",
    events: Array.from({ length: each }, (_, index) => (
      { type: "paid", data: { append, size, amount: amount + index } }
    )),
  }));
}

let appends = 0;
let due = performance.now();

async function write(): Promise<void> {
  while (!stopped.aborted) {
    const append = `${orders.name}.${appends++}`;
    const writes = compose(append);
    // After a stall it makes up for a second at most.
    due = Math.max(due, performance.now() - 1000) +
      1000 * writes[0].events[0].data.size / orders.eventsPerSecond!;
    await sleep(Math.max(0, due - performance.now()));
    const way = random.weighted({ pool: 15, expecting: 2, late: 1, rolledBack: 1, driver: 1 });
    const stored = await ways[way](writes);
    report(stored ? { kind: "Stored", append, ...stored } : { kind: "Refused", append });
    Object.entries(stored?.versions ?? {}).forEach((entry) => versions.set(...entry));
  }
}

await Promise.all(Array.from({ length: CONCURRENT }, write));
process.stdout.write("", () => process.exit(0));
