import { once } from "node:events";
import { createServer } from "node:http";
import postgres from "postgres";
import {
  eventBus,
  eventStore,
  projectionStore,
  type Projector,
  rebuildProjection,
  superviseProjections,
} from "@tidemark/postgres";
import { must } from "../must.ts";
import { events } from "./order.ts";
import { createTable } from "./read_model.ts";
import { type Mailbox, receiptEvents, sendReceipt } from "./receipts.ts";
import { route } from "./routes.ts";

interface Settings {
  eventsUrl: string;
  modelsUrl: string;
  model: Projector;
  mailbox: Mailbox;
}

export interface Service {
  url: string;
  /** Builds this instance's model beside the live one, and swaps it in. */
  rebuild(alter: string): Promise<void>;
  /** Answers the requests under way, then lets go of everything. Call it on SIGTERM. */
  stop(): Promise<void>;
}

/** Starts one instance on a free loopback port. Any number can share the two databases. */
export async function startService(settings: Settings): Promise<Service> {
  const { eventsUrl, modelsUrl, model, mailbox } = settings;
  const log = postgres(eventsUrl);
  const models = postgres(modelsUrl, { onnotice: () => {} });
  const store = eventStore(log, { events });
  const destination = projectionStore(models);
  must(await store.migrate());
  must(await destination.migrate());
  await createTable(models);

  const bus = eventBus(store);
  must(await bus.subscribe("receipts", sendReceipt(mailbox), { events: receiptEvents }));

  const shutdown = new AbortController();
  const run = { source: store.source("primary"), destination, signal: shutdown.signal };
  const supervised = superviseProjections([model], run);

  const server = createServer(async (request, response) => {
    const [status, body] = await route({ store, destination, models }, request).catch((error) => {
      console.error(error);
      return [500, { error: "Internal" }] satisfies [number, object];
    });
    // A connection that was kept alive would hold up the shutdown.
    if (!server.listening) response.setHeader("connection", "close");
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = server.address();
  if (address === null || typeof address === "string") throw new Error("Expected a TCP address");

  return {
    url: `http://127.0.0.1:${address.port}`,
    async rebuild(alter) {
      must(await rebuildProjection(model, { ...run, alter }));
    },
    async stop() {
      // Requests go first, since a read may be waiting for the projector. The pools go last.
      await once(server.close(), "close");
      shutdown.abort();
      // A halt is not thrown: it has been logged, and is how old code ends after a rebuild.
      await Promise.all([supervised, bus.close()]);
      await Promise.all([log.end(), models.end()]);
    },
  };
}
