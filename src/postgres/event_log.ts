import type { EventSchemas } from "../core/event.ts";
import type { Observer } from "../core/observer.ts";
import type { Source } from "../core/source.ts";
import type { Client } from "./query.ts";

/** What the bus and status need of a store, be it Tidemark's own or an adopted table. */
export interface EventLog<Schemas extends EventSchemas = EventSchemas> {
  /** The client that the store was made with. */
  readonly sql: Client;
  /** The schema that holds the store's tables, and its subscriptions. */
  readonly schema: string;
  /** The schemas that the store was made with. */
  readonly events?: Schemas;
  /** The observer that the store was made with. */
  readonly observer?: Observer;
  /**
   * The log in commit-safe order. `id` is your name for this log, and is stored with progress.
   * All sources of one store share a listener and their horizon checks.
   */
  source(id: string): Source;
}
