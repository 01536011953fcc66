import postgres from "postgres";
import { type Settings, urlWith } from "../../tools/servers/settings.ts";

type ClientOptions = NonNullable<Parameters<typeof postgres>[1]>;

/** An empty database for one test. Disposal ends its clients and drops it. */
export interface TestDatabase extends AsyncDisposable {
  readonly name: string;
  readonly url: string;
  /** A pool that prints no notices. */
  readonly sql: postgres.Sql;
  /** Another such pool. `via` sends it through a proxy or pooler, or to a copy of the server. */
  connect(options?: ClientOptions, via?: { port: number }): postgres.Sql;
}

export interface TestDatabaseOptions {
  /** A server that the test started. Default: the one that all tests share. */
  server?: { url: string };
  /** Defaults for every session, such as `{ default_transaction_isolation: "serializable" }`. */
  settings?: Settings;
  /** Options for `sql`. */
  client?: ClientOptions;
  /** Clauses for `create database`, such as `template template0 encoding 'LATIN1'`. */
  clauses?: string;
}

/** The superuser's URL for the server that `deno task test` started. */
export function sharedServerUrl(): string {
  const url = Deno.env.get("TIDEMARK_THROWAWAY_URL");
  if (url) return url;
  throw new Error("This test needs a throwaway server. Run it with `deno task test <file>`.");
}

/** Creates a database: `await using db = await testDatabase()`. */
export async function testDatabase(options: TestDatabaseOptions = {}): Promise<TestDatabase> {
  const server = options.server?.url ?? sharedServerUrl();
  const name = `test_${crypto.randomUUID().replaceAll("-", "")}`;
  const url = urlWith(server, { database: name });
  await once(server, async (sql) => {
    await sql.unsafe(`create database ${name} ${options.clauses ?? ""}`);
    for (const [setting, value] of Object.entries(options.settings ?? {})) {
      await sql.unsafe(`alter database ${name} set ${setting} = ${literal(value)}`);
    }
  });

  const clients: postgres.Sql[] = [];
  const connect: TestDatabase["connect"] = (options, via) => {
    const sql = postgres(urlWith(url, { port: via?.port }), { onnotice() {}, ...options });
    clients.push(sql);
    return sql;
  };
  return {
    name,
    url,
    sql: connect(options.client),
    connect,
    async [Symbol.asyncDispose]() {
      await Promise.all(clients.map((sql) => sql.end({ timeout: 0 })));
      // A test's own server may be down by now, and takes its databases with it.
      if (!options.server) await drop(server, name);
    },
  };
}

function drop(server: string, name: string): Promise<void> {
  return once(server, async (sql) => {
    // `force` ends sessions, but not prepared transactions.
    for (const { gid } of await sql`select gid from pg_prepared_xacts where database = ${name}`) {
      const url = urlWith(server, { database: name });
      await once(url, (inside) => inside.unsafe(`rollback prepared ${literal(gid)}`));
    }
    await sql.unsafe(`drop database if exists ${name} with (force)`);
  });
}

async function once(url: string, work: (sql: postgres.Sql) => Promise<unknown>): Promise<void> {
  const sql = postgres(url, { max: 1, onnotice() {} });
  try {
    await work(sql);
  } finally {
    await sql.end();
  }
}

function literal(value: unknown): string {
  return `'${String(value).replaceAll("'", "''")}'`;
}
