import type { Result } from "neverthrow";
import { destinationComponent } from "../../migrations/destination/mod.ts";
import type { AccessError, NotMigrated } from "../core/errors.ts";
import { DEFAULT_SCHEMA, migrate, schemaGuard } from "../postgres/migrate.ts";
import type { Client } from "../postgres/query.ts";
import type { Destination } from "../projection/destination.ts";

/** What {@link projectionStore} takes. */
export interface ProjectionStoreOptions {
  /** The schema for progress and dead letters. Default `"tidemark"`. */
  readonly schema?: string;
}

/** A destination: the database that projectors write to, and what it knows of them. */
export interface ProjectionStore extends Destination {
  /** Installs or upgrades its tables, atomically. Safe to call at every start, from many at once. */
  migrate(): Promise<Result<void, Exclude<AccessError, NotMigrated>>>;
}

/** Makes a destination on the database that holds your read models. It does no I/O yet. */
export function projectionStore(
  sql: Client,
  options: ProjectionStoreOptions = {},
): ProjectionStore {
  const { schema = DEFAULT_SCHEMA } = options;
  const guard = schemaGuard(sql, schema, [destinationComponent]);
  const destination: Destination = { sql, schema, ready: () => guard() };
  return { ...destination, migrate: () => migrate(sql, schema, [destinationComponent]) };
}
