// As much of Emmett as the benchmark calls, so that it type-checks before Emmett is installed.
import { createRequire } from "node:module";
import { join } from "node:path";

export interface Message {
  readonly type: string;
  readonly data: unknown;
}

export interface HandlerContext {
  readonly connection: {
    readonly client: {
      query(query: { name: string; text: string; values: unknown[] }): Promise<unknown>;
    };
  };
}

export interface Consumer {
  reactor(options: {
    processorId: string;
    canHandle: string[];
    eachMessage(message: Message, context: HandlerContext): unknown;
    stopAfter?(): boolean;
  }): unknown;
  start(): Promise<void>;
}

export interface Store {
  readonly schema: { migrate(): Promise<void> };
  appendToStream(
    stream: string,
    events: Message[],
    options: { expectedStreamVersion: bigint },
  ): Promise<unknown>;
  readStream(stream: string): Promise<{ events: Message[] }>;
  consumer(options?: { pulling: { batchSize: number; pullingFrequencyInMs: number } }): Consumer;
}

/** Opens an Emmett store with a pool of its own. */
export function openEmmett(peerFolder: string, url: string): Store {
  const require = createRequire(join(peerFolder, "package.json"));
  // Emmett shares one pool among all stores with the same connection string.
  return require("@event-driven-io/emmett-postgresql").getPostgreSQLEventStore(
    `${url}?application_name=${crypto.randomUUID()}`,
    { schema: { autoMigration: "None" } },
  );
}
