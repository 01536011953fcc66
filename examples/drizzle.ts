// Drizzle in both directions: an append that commits with its writes, and its queries on the
// transaction that a projector is lent. Usage: deno task example examples/drizzle.ts

import { deepStrictEqual } from "node:assert";
import process from "node:process";
import { sql as expression } from "drizzle-orm";
import { integer, jsonb, pgTable, text, timestamp } from "drizzle-orm/pg-core";
import { drizzle } from "drizzle-orm/postgres-js";
import postgres from "postgres";
import * as v from "valibot";
import {
  eventStore,
  projectionStore,
  projector,
  runProjection,
  type Transaction,
} from "@tidemark/postgres";
import { must } from "./must.ts";

const members = pgTable("members", { id: text().primaryKey(), profile: jsonb().notNull() });
const teams = pgTable("teams", {
  name: text().primaryKey(),
  size: integer().notNull(),
  changed: timestamp({ withTimezone: true }).notNull(),
});

const sql = postgres(process.env.DATABASE_URL!);
const db = drizzle(sql);

// Drizzle's types ask for a whole client, but it uses only what a transaction has.
const within = (tx: Transaction) => drizzle(tx as unknown as postgres.Sql);

const events = { "member-joined": v.object({ team: v.string() }) };
const store = eventStore(sql, { events });
const destination = projectionStore(sql);
must(await store.migrate());
must(await destination.migrate());
await sql`create table members (id text primary key, profile jsonb not null)`;
await sql`create table teams (name text primary key, size int not null, changed timestamptz not null)`;

// The append's Result is returned, so a conflict rolls Drizzle's insert back too.
const join = (id: string, stream: string) =>
  store.transaction(async (tx) => {
    await within(tx).insert(members).values({ id, profile: { team: "blue" } });
    const events = [{ type: "member-joined", data: { team: "blue" } }] as const;
    return store.append({ stream, expect: 0, events }, { tx });
  });

must(await join("a", "seat-1"));
must(await join("b", "seat-2"));
deepStrictEqual(
  (await join("c", "seat-2")).match(() => "stored", ({ kind }) => kind),
  "VersionConflict",
);
deepStrictEqual(await db.select().from(members).orderBy(members.id), [
  { id: "a", profile: { team: "blue" } },
  { id: "b", profile: { team: "blue" } },
]);

const sizes = projector({
  name: "team-sizes",
  selection: { id: "members" },
  events,
  apply: ({ data, recordedAt: changed }, { tx }) =>
    within(tx).insert(teams).values({ name: data.team, size: 1, changed }).onConflictDoUpdate({
      target: teams.name,
      set: { size: expression`${teams.size} + 1`, changed },
    }),
});
must(await runProjection(sizes, { source: store.source("primary"), destination }));

const [{ recordedAt }] = must(await store.readStream("seat-2")).events;
deepStrictEqual(await db.select().from(teams), [{ name: "blue", size: 2, changed: recordedAt }]);
console.log("Two members joined, a third was rolled back, and the projector counted two.");
await sql.end();
