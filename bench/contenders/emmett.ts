// Emmett at its best: appends are not validated, and catch-up has no pause between pages, its best
// batch size, a prepared upsert, an index for its order, and a log from one writer.
import * as v from "valibot";
import { type Item, ITEM_ADDED, itemSchema, type Log, logRows } from "../workload.ts";
import type { Consumed, Contender } from "./contender.ts";
import { type HandlerContext, openEmmett } from "./emmett_api.ts";

/** `deno task bench calibration` compares the candidates. */
const BEST_BATCH_SIZE = 1000;

/** Its consumers are timed on the start of the log only, where they are no slower than later. */
const SAMPLE_EVENTS = 2000;

type Handle = (item: Item, context: HandlerContext) => unknown;

const upsert: Handle = ({ sku, quantity }, { connection }) =>
  connection.client.query({
    name: "upsert",
    text: `insert into totals values ($1, $2)
      on conflict (sku) do update set quantity = totals.quantity + excluded.quantity`,
    values: [sku, quantity],
  });

/** Emmett, with the batch size at which it works through a backlog. */
export function emmettWith(batchSize: number): Contender {
  return {
    tables: "emt_messages, emt_streams",
    stored: `select stream_id as stream, stream_position as version, message_data as data
      from emt_messages`,

    async install({ admin, peerFolder, url }, log) {
      await openEmmett(peerFolder, url).schema.migrate();
      if (log.events === 0) return;
      await admin.unsafe(`
        insert into emt_messages (stream_id, stream_position, transaction_id, message_id,
          message_schema_version, message_type, message_data, message_metadata)
        select stream, version, pg_current_xact_id(), id, '1', type, data::jsonb, '{}'
        from ${logRows(log)};
        insert into emt_streams (stream_id, stream_position, stream_type, stream_metadata)
        select stream_id, max(stream_position), 'sku', '{}' from emt_messages group by stream_id;
        create index on emt_messages (transaction_id, global_position)`);
    },

    connect({ peerFolder, url, scaled }) {
      const store = openEmmett(peerFolder, url);

      // Its projector is this reactor with one more call around the handler.
      const reactor = (handle: Handle) => ({
        processorId: crypto.randomUUID(),
        canHandle: [ITEM_ADDED],
        async eachMessage({ data }: { data: unknown }, context: HandlerContext): Promise<void> {
          await handle(v.parse(itemSchema, data), context);
        },
      });

      // It always sleeps for 100 ms before its second page, so its clock starts after that page.
      async function consume(log: Log, handle: Handle): Promise<Consumed> {
        const untimed = 2 * batchSize;
        const events = Math.min(log.events, untimed + scaled(SAMPLE_EVENTS));
        const consumer = store.consumer({ pulling: { batchSize, pullingFrequencyInMs: 0 } });
        let [handled, started, ended] = [0, 0, 0];
        consumer.reactor({
          ...reactor(handle),
          stopAfter() {
            ended = performance.now();
            if (++handled === untimed) started = ended;
            return handled === events;
          },
        });
        await consumer.start();
        if (events <= untimed) return { events };
        return { events, perSecond: (events - untimed) / (ended - started) * 1000 };
      }

      return {
        append: (stream, version, items) =>
          store.appendToStream(stream, items.map((data) => ({ type: ITEM_ADDED, data })), {
            expectedStreamVersion: BigInt(version),
          }),

        read: async (stream) =>
          (await store.readStream(stream)).events.map(({ data }) => v.parse(itemSchema, data)),

        catchUp: (_kind, log) => consume(log, upsert),

        deliver: consume,

        // At its defaults. An event counts as applied before its transaction has committed.
        follow(applied) {
          const consumer = store.consumer();
          consumer.reactor(reactor(async (item, context) => {
            await upsert(item, context);
            applied(item);
          }));
          consumer.start();
        },
      };
    },
  };
}

export const emmett: Contender = emmettWith(BEST_BATCH_SIZE);
