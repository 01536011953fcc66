// The least that each job needs on postgres.js: no horizon, fence, leadership or event ids.
import postgres from "postgres";
import * as v from "valibot";
import { type Item, ITEM_ADDED, itemSchema, logRows, upsert } from "../workload.ts";
import type { Contender, Kind } from "./contender.ts";

const PAGE = { apply: 1000, statements: 1000, fold: 5000 };

const writers: Record<Kind, (tx: postgres.TransactionSql, items: Item[]) => Promise<unknown>> = {
  async apply(tx, items) {
    for (const { sku, quantity } of items) await upsert(tx, sku, quantity);
  },
  statements: (tx, items) => tx.batch(items.map(({ sku, quantity }) => upsert(tx, sku, quantity))),
  fold(tx, items) {
    const sums = new Map<string, number>();
    for (const { sku, quantity } of items) sums.set(sku, (sums.get(sku) ?? 0) + quantity);
    return tx`
      insert into totals
      select key, value::int from json_each_text(${tx.json(Object.fromEntries(sums))}::json)
      on conflict (sku) do update set quantity = totals.quantity + excluded.quantity`;
  },
};

export const bare: Contender = {
  tables: "events",
  stored: "select stream, version, data from events",

  async install({ admin }, log) {
    await admin.unsafe(`
      create table events (
        position bigserial primary key, stream text collate "C" not null, version bigint not null,
        type text not null, data json not null, unique (stream, version));
      create table progress as select 0::bigint as position;
      insert into events (stream, version, type, data)
      select stream, version, type, data::json from ${logRows(log)}`);
  },

  connect({ url }) {
    const sql = postgres(url);
    let following = false;

    const decode = (rows: unknown[][]): Item[] => rows.map(([data]) => v.parse(itemSchema, data));

    /** Hands over each page after a position, and gives the last position. */
    async function pages(
      after: number,
      size: number,
      use: (items: Item[], position: number) => Promise<unknown>,
      signal?: AbortSignal,
    ): Promise<number> {
      while (!signal?.aborted) {
        const rows = await sql`
          select data, position from events where position > ${after} and type = ${ITEM_ADDED}
          order by position limit ${size}`.values();
        if (rows.length > 0) await use(decode(rows), after = Number(rows.at(-1)![1]));
        if (rows.length < size) break;
      }
      return after;
    }

    const project = (kind: Kind, items: Item[], position: number): Promise<void> =>
      sql.begin(async (tx) => {
        await writers[kind](tx, items);
        await tx`update progress set position = ${position}`;
      });

    return {
      async append(stream, version, items) {
        await (items.length === 1
          ? sql`
            insert into events (stream, version, type, data)
            values (${stream}, ${version + 1}, ${ITEM_ADDED}, ${sql.json(items[0])}::json)`
          : sql`
            insert into events (stream, version, type, data)
            select ${stream}, ${version} + step, ${ITEM_ADDED}, data
            from json_array_elements(${sql.json(items)}::json) with ordinality as e(data, step)`);
        if (following) await sql.notify("appended", "");
      },

      read: async (stream) =>
        decode(
          await sql`select data from events where stream = ${stream} order by version`.values(),
        ),

      async catchUp(kind, log, signal) {
        await pages(0, PAGE[kind], (items, position) => project(kind, items, position), signal);
        return { events: log.events };
      },

      async deliver(log, handle) {
        await pages(0, PAGE.apply, (items, position) => {
          items.forEach(handle);
          return sql`update progress set position = ${position}`;
        });
        return { events: log.events };
      },

      follow(applied) {
        following = true;
        let reached = Promise.resolve(0);
        const look = (): void => {
          reached = reached.then((after) =>
            pages(after, PAGE.apply, async (items, position) => {
              await project("apply", items, position);
              items.forEach(applied);
            })
          );
        };
        sql.listen("appended", look, look);
      },
    };
  },
};
