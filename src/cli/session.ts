import { err, ok, type Result } from "neverthrow";
import postgres from "postgres";
import { check } from "../core/checks.ts";
import { quote } from "../core/describe.ts";
import { configuration } from "../core/errors.ts";
import { type ProjectionStore, projectionStore } from "../operations/projection_store.ts";
import { ask } from "../postgres/ask.ts";
import { DEFAULT_SCHEMA, schemaNameProblem } from "../postgres/migrate.ts";
import { type Client, identifier, query } from "../postgres/query.ts";
import { type AdoptedTable, adoptTable } from "../store/adopt/adopt_table.ts";
import { type EventStore, eventStore } from "../store/event_store.ts";
import { type Failure, thrownFailure } from "./failure.ts";
import { urlProblem } from "./url_problem.ts";

/** The options that every command takes. */
export interface ConnectionOptions {
  readonly url?: string;
  readonly schema?: string;
  readonly destinationUrl?: string;
  readonly destinationSchema?: string;
}

/** The options of a client that change what a projector's queries mean. */
export type ClientOptions = Pick<
  postgres.Options<Record<never, never>>,
  "transform" | "types" | "prepare" | "connection"
>;

/** What one command connects to. Nothing connects until it is asked for. */
export interface Session {
  readonly storeSchema: string;
  readonly destinationSchema: string;
  /** Whether the destination has a URL of its own. */
  readonly isSplit: boolean;
  /** Whether the user said where the destination is. */
  readonly namesDestination: boolean;
  /** The store or adopted table in the schema. Unless it `mayBeAbsent`, it must be installed. */
  store(options?: Finding): Promise<Result<EventStore | AdoptedTable, Failure>>;
  /** The destination, likewise. */
  destination(options?: Finding): Promise<Result<ProjectionStore, Failure>>;
  /** Has something closed before the clients are. */
  atEnd(close: () => Promise<unknown>): void;
  end(): Promise<void>;
}

interface Finding {
  readonly mayBeAbsent?: boolean;
  readonly client?: ClientOptions;
}

interface Place {
  readonly sql: Client;
  /** Which of the components have a ledger in the schema. */
  readonly holds: readonly string[];
}

/** Whether a store or a destination was not found, as opposed to being unreachable or outdated. */
export function isAbsent(found: Result<unknown, Failure>): boolean {
  return found.isErr() && found.error.kind === "Absent";
}

/** Makes a {@link Session}. */
export function session(options: ConnectionOptions): Session {
  const { schema: storeSchema = DEFAULT_SCHEMA, destinationSchema = storeSchema } = options;
  const [url, destinationUrl] = [options.url?.trim(), options.destinationUrl?.trim()];
  const closers: (() => Promise<unknown>)[] = [];

  async function open(
    what: string,
    url: string | undefined,
    schema: string,
    client?: ClientOptions,
  ): Promise<Result<Place, Failure>> {
    const made = check(schemaNameProblem(schema)).andThen(() => makeClient(what, url, client));
    if (made.isErr()) return err(made.error);
    const sql = made.value;
    closers.push(() => sql.end({ timeout: 1 }));
    const ledgers = query<{ name: string }>(
      sql,
      `select name from unnest('{store,adoption,destination}'::text[]) name where exists (
         select from pg_tables where schemaname = $1 and tablename = name || '_migrations')`,
      [schema],
    );
    return (await ask(`connect to the ${what}`, ledgers))
      .map((rows) => ({ sql, holds: rows.map(({ name }) => name) }))
      .mapErr((error) => ({ ...error, kind: "Unreachable" }));
  }

  return {
    storeSchema,
    destinationSchema,
    isSplit: Boolean(destinationUrl) && destinationUrl !== url,
    namesDestination: Boolean(destinationUrl) || options.destinationSchema !== undefined,
    async store({ mayBeAbsent } = {}) {
      const place = await open("database", url, storeSchema);
      if (place.isErr()) return err(place.error);
      const { sql, holds } = place.value;
      if (holds.includes("adoption")) return await adopted(sql, storeSchema);
      return holds.includes("store") || mayBeAbsent
        ? ok(eventStore(sql, { schema: storeSchema }))
        : err(absent("store", storeSchema, "--url and --schema"));
    },
    async destination({ mayBeAbsent, client } = {}) {
      const what = destinationUrl ? "destination" : "database";
      const place = await open(what, destinationUrl || url, destinationSchema, client);
      if (place.isErr()) return err(place.error);
      const destination = projectionStore(place.value.sql, { schema: destinationSchema });
      if (mayBeAbsent) return ok(destination);
      return place.value.holds.includes("destination")
        ? (await destination.ready()).map(() => destination)
        : err(
          absent("destination", destinationSchema, "--destination-url and --destination-schema"),
        );
    },
    atEnd: (close) => void closers.push(close),
    async end() {
      for (const close of closers.toReversed()) await close();
    },
  };
}

function makeClient(
  what: string,
  url: string | undefined,
  { transform, types, prepare, connection }: ClientOptions = {},
): Result<Client, Failure> {
  if (!url) return err(configuration("No database was named. Pass --url, or set DATABASE_URL."));
  const problem = urlProblem(url);
  if (problem !== undefined) return err(configuration(`The ${what}'s URL ${problem}`));
  const named = /[?&]application_name=/.test(url) ? {} : { application_name: "tidemark" };
  try {
    const given = { transform, types, prepare, connection: { ...named, ...connection } };
    return ok(postgres(url, { ...given, max: 4, onnotice() {} }));
  } catch (thrown) {
    return err(
      configuration(`The ${what}'s URL cannot be used: ${thrownFailure(thrown).message}.`),
    );
  }
}

async function adopted(sql: Client, schema: string): Promise<Result<AdoptedTable, Failure>> {
  const rows = await ask(
    "read the adopted table's layout",
    query(sql, `select layout from ${identifier(schema)}.adoption`),
  );
  return rows.map(([{ layout }]) => adoptTable(sql, { schema, layout: JSON.parse(`${layout}`) }));
}

function absent(what: string, schema: string, options: string): Failure {
  const message = `Schema ${quote(schema)} holds no ${what}. Run "tidemark migrate", or check ` +
    `${options}.`;
  return { kind: "Absent", message };
}
