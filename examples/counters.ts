// What the operations examples share: a store, a destination, and a model that counts clicks.

import process from "node:process";
import postgres from "postgres";
import * as v from "valibot";
import { eventStore, projectionStore, projector } from "@tidemark/postgres";
import { must } from "./must.ts";

const events = { clicked: v.object({ times: v.number() }) };

export const sql = postgres(process.env.DATABASE_URL!);
export const store = eventStore(sql, { events });
export const destination = projectionStore(sql);
export const run = { source: store.source("primary"), destination };

must(await store.migrate());
must(await destination.migrate());
await sql`create table counters (page text primary key, clicks int not null)`;

export const counters = projector({
  name: "counters",
  selection: { id: "clicks" },
  events,
  tables: ["counters"],
  apply: ({ stream, data }, { tx }) =>
    tx`insert into counters values (${stream}, ${data.times})
       on conflict (page) do update set clicks = counters.clicks + excluded.clicks`,
});

/** Appends an event, and gives its position. */
export async function click(page: string, times = 1): Promise<number> {
  const event = { type: "clicked", data: { times } } as const;
  return must(await store.append({ stream: page, expect: "any", events: [event] })).position;
}

/** All the clicks in the model. */
export async function total(): Promise<number> {
  return (await sql`select coalesce(sum(clicks), 0)::int as n from counters`)[0].n;
}
