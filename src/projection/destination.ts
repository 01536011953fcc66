import type { Result } from "neverthrow";
import type { AccessError } from "../core/errors.ts";
import type { Client } from "../postgres/query.ts";

/** Where projectors write: the database of their models, and the schema of their progress. */
export interface Destination {
  /** The client that it was made with. Leaders copy it, and take no connection from it. */
  readonly sql: Client;
  /** The schema that holds progress. The models may be in any other. */
  readonly schema: string;
  /** Checks that the schema is migrated to this code's version. Success is remembered. */
  ready(): Promise<Result<void, AccessError>>;
}
