import { err, ok, type Result } from "neverthrow";
import { check, type Problem } from "../core/checks.ts";
import { quote } from "../core/describe.ts";
import type { AccessError, NotMigrated, SchemaTooNew } from "../core/errors.ts";
import { ask } from "./ask.ts";
import { databaseError } from "./database_error.ts";
import { guardedConnection, SILENCE_TIMEOUT_MS } from "./guarded_connection.ts";
import { type Client, identifier, literal, query, type Queryable } from "./query.ts";

/** The schema that holds Tidemark's tables unless another is named. */
export const DEFAULT_SCHEMA = "tidemark";

/** A part of Tidemark that migrates by itself, with a ledger of its own. */
export interface Component {
  /** Its ledger is the table `<name>_migrations`. */
  readonly name: string;
  /** Whose `migrate()` installs it, for messages. */
  readonly owner: string;
  /** Another component, which cannot share a schema with this one, and what to do then. */
  readonly rival?: { readonly name: string; readonly wayOut: string };
  /** Each step's SQL, given the quoted schema. A released step is never edited. */
  readonly steps: readonly ((schema: string) => string)[];
}

/** Resolves well once the schema is known to be at this code's version. */
export type SchemaGuard = (via?: Queryable) => Promise<Result<void, AccessError>>;

/** Checks a schema name. It is written into function bodies, so `$` could end their quoting. */
export function schemaNameProblem(schema: unknown): Problem {
  const fits = typeof schema === "string" && /^(?!pg_)[^$\p{Cc}\p{Cs}]+$/u.test(schema) &&
    new TextEncoder().encode(schema).length <= 63;
  if (fits) return;
  return `The schema name ${quote(schema)} must have 1 to 63 bytes, no "$" or control ` +
    'character, and not start with "pg_".';
}

/**
 * The SQL that brings components up to date, to be run in one read committed transaction. Each
 * step checks the ledger, so the script is safe to run again, and by many at once.
 */
export function migrationScript(schema: string, components: readonly Component[]): string {
  const quoted = identifier(schema);
  const steps = components.flatMap(({ name, steps }) => {
    const ledger = ledgerOf(schema, name);
    return [
      `create table if not exists ${ledger} (
  version integer primary key,
  applied_at timestamptz not null default now()
);`,
      ...steps.map((step, index) =>
        `do $step$ begin
if exists (select from ${ledger} where version = ${index + 1}) then return; end if;
execute $sql$
${step(quoted).trim()}
$sql$;
insert into ${ledger} (version) values (${index + 1});
end $step$;`
      ),
    ];
  });
  // "if not exists" would need the right to create schemas even when this one is there.
  const prepare = `do $step$ begin
perform pg_advisory_xact_lock(hashtextextended(${literal(`tidemark migrate ${schema}`)}, 0));
if not exists (select from pg_namespace where nspname = ${literal(schema)}) then
  create schema ${quoted};
end if;
end $step$;`;
  return [prepare, ...steps].join("\n\n");
}

/** Brings components up to date, atomically. With nothing to do, it only reads their ledgers. */
export async function migrate(
  sql: Client,
  schema: string,
  components: readonly Component[],
): Promise<Result<void, Exclude<AccessError, NotMigrated>>> {
  const before = await schemaGuard(sql, schema, components)();
  if (before.isOk()) return ok();
  if (before.error.kind !== "NotMigrated") return err(before.error);
  const connection = guardedConnection(sql, { timeoutMs: SILENCE_TIMEOUT_MS });
  const done = await connection.transaction<unknown, never>(async (tx) =>
    ok(await tx.unsafe(migrationScript(schema, components)))
  );
  await connection.close();
  return done.map(() => {}).mapErr((failure) =>
    databaseError(`migrate schema ${quote(schema)}`, "cause" in failure && failure.cause)
  );
}

/**
 * Makes the check that every call starts with: a usable client, a good schema name, and ledgers at
 * this code's version. Success is remembered. `via` runs it inside the caller's transaction, which
 * it never aborts.
 */
export function schemaGuard(
  sql: Client,
  schema: string,
  components: readonly Component[],
): SchemaGuard {
  let passed: Promise<Result<void, AccessError>> | undefined;
  let shared: typeof passed;

  async function inspect(via: Queryable): Promise<Result<void, AccessError>> {
    const usable = check(clientProblem(sql), schemaNameProblem(schema));
    if (usable.isErr()) return usable;
    for (const component of components) {
      const version = await ledgerVersion(via, ledgerOf(schema, component.name));
      const { rival } = component;
      if (rival !== undefined && version.unwrapOr(1) === 0) {
        const taken = (await ledgerVersion(via, ledgerOf(schema, rival.name))).unwrapOr(0) > 0;
        if (taken) return check(`Schema ${quote(schema)} is taken. ${rival.wayOut}`);
      }
      const current = version.andThen((found) => compare(schema, component, found));
      if (current.isErr()) return current;
    }
    return passed = Promise.resolve(ok());
  }

  return (via) =>
    passed ?? (via ? inspect(via) : shared ??= inspect(sql).finally(() => shared = undefined));
}

function clientProblem(sql: Client): Problem {
  if (typeof sql?.unsafe !== "function" || typeof sql.end !== "function") {
    return "Tidemark needs the client that postgres(url) gives, not a URL, a transaction or " +
      "another driver's pool.";
  }
  if (typeof sql.batch !== "function") {
    return "Tidemark needs postgres.js 4. This client is from version 3, which can run a " +
      "statement outside its transaction. Install postgres@4.";
  }
}

function ledgerOf(schema: string, component: string): string {
  return `${identifier(schema)}.${component}_migrations`;
}

async function ledgerVersion(sql: Queryable, ledger: string): Promise<Result<number, AccessError>> {
  const doing = "read the migration ledger";
  const found = await ask(doing, query(sql, "select to_regclass($1) as ledger", [ledger]));
  if (found.isErr() || found.value[0].ledger === null) return found.map(() => 0);
  const rows = await ask(doing, query(sql, `select max(version) as version from ${ledger}`));
  return rows.map(([{ version }]) => Number(version));
}

function compare(
  schema: string,
  { name, owner, steps }: Component,
  version: number,
): Result<void, NotMigrated | SchemaTooNew> {
  if (version === steps.length) return ok();
  const state = `The ${name} tables in schema ${quote(schema)} are ` +
    (version === 0 ? "missing" : `at version ${version}, and this code has ${steps.length}`);
  return err(
    version > steps.length
      ? { kind: "SchemaTooNew", message: `${state}. Upgrade @tidemark/postgres.` }
      : {
        kind: "NotMigrated",
        message: `${state}. Call migrate() on the ${owner}, or run "tidemark migrate".`,
      },
  );
}
