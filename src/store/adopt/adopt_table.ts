import { err, ok, type Result } from "neverthrow";
import { OBSTRUCTED } from "../../../migrations/adoption/001_reads.ts";
import { type Obstacle, obstructed } from "../../core/adoption.ts";
import { check, eventsProblem, MAX_DELAY_MS } from "../../core/checks.ts";
import { quote } from "../../core/describe.ts";
import type { AccessError } from "../../core/errors.ts";
import type { EventSchemas } from "../../core/event.ts";
import type { Layout } from "../../core/layout.ts";
import type { Observer } from "../../core/observer.ts";
import { type Source, START } from "../../core/source.ts";
import { ask } from "../../postgres/ask.ts";
import { DEFAULT_SCHEMA, type SchemaGuard } from "../../postgres/migrate.ts";
import { type Client, identifier, query } from "../../postgres/query.ts";
import { type EventReader, eventReader } from "../event_reader.ts";
import { checkAdoption } from "./adoption_state.ts";
import { type AdoptionError, type AdoptionOptions, migrateAdoption } from "./migrate_adoption.ts";
import { type RemovalError, removeAdoption } from "./remove_adoption.ts";
import { withEchoes } from "./with_echoes.ts";
import type { LockOptions } from "./with_table_lock.ts";

/** How to make an {@link AdoptedTable}. */
export interface AdoptTableOptions<Schemas extends EventSchemas = EventSchemas> {
  /** The table and its columns. */
  readonly layout: Layout;
  /** The PostgreSQL schema for positions and subscriptions, not the table's. Default: `tidemark`. */
  readonly schema?: string;
  /** The schema of each event type. With it, reads are typed and checked. */
  readonly events?: Schemas;
  /** The default observer of a bus on this table. */
  readonly observer?: Observer;
}

/** A read-only store over an events table that something else writes. */
export interface AdoptedTable<Schemas extends EventSchemas = EventSchemas>
  extends EventReader<Schemas> {
  /**
   * Adds the triggers that number new rows, and numbers the existing ones. Until it has succeeded,
   * every read is `NotMigrated`. Any number may call it at once, and again after a crash.
   */
  migrate(options?: AdoptionOptions): Promise<Result<void, AdoptionError>>;
  /**
   * Turns a value of the layout's order column into a bus's `startFrom`. Every row with a greater
   * value comes after it. So may a few others, which are then handled again.
   */
  startFrom(lastHandled: number | bigint | string): Promise<Result<number, AccessError>>;
  /** Drops the triggers, the positions and the subscriptions, and leaves the table as it was. */
  remove(options?: LockOptions): Promise<Result<void, RemovalError>>;
}

type Answer = Result<unknown, { readonly kind: string }>;

/** Makes an {@link AdoptedTable} on a postgres.js client. It does no I/O, and never throws. */
export function adoptTable<Schemas extends EventSchemas = EventSchemas>(
  sql: Client,
  options: AdoptTableOptions<Schemas>,
): AdoptedTable<Schemas> {
  const { layout, events, observer, schema = DEFAULT_SCHEMA } = options ?? {};
  const adoption = { sql, schema, layout };
  const usable = check(events === undefined ? undefined : eventsProblem(events));
  let passed = false;
  const guard: SchemaGuard = async (via) =>
    passed || usable.isErr()
      ? usable
      : (await checkAdoption(adoption, via)).andTee(() => passed = true);
  const reader = eventReader<Schemas>({ sql, schema, events, observer, guard });

  /** The SQL functions raise obstacles, which the shared readers take for database errors. */
  function explain<Given extends Answer>(answer: Given): Given {
    const error = (answer.isErr() ? answer.error : undefined) as AccessError | undefined;
    if (error?.kind !== "Database" || error.code !== OBSTRUCTED) return answer;
    return err(obstructed(schema, (error.cause as { detail: Obstacle }).detail)) as Answer as Given;
  }

  async function* explainEach<Given extends Answer>(
    answers: AsyncIterable<Given>,
  ): AsyncIterable<Given> {
    for await (const answer of answers) yield explain(answer);
  }

  function source(id: string): Source {
    const log = reader.source(id);
    return {
      ...log,
      horizon: () => log.horizon().then(explain),
      read: (request) => log.read(request).then(explain),
      // The start needs no numbering, so a subscription can be made now and wait for the rest.
      seek: async (position) =>
        position === 0 ? (await guard()).map(() => START) : explain(await log.seek(position)),
      watch: withEchoes(log.watch),
    };
  }

  async function startFrom(old: number | bigint | string): Promise<Result<number, AccessError>> {
    const ready = (await guard()).andThen(() =>
      layout.columns.order === undefined
        ? check(`Table ${quote(layout.table)} has no order column, so replay from the start.`)
        : check(
          ["number", "bigint", "string"].includes(typeof old)
            ? undefined
            : `startFrom takes a value of the order column, not ${quote(old)}.`,
        )
    );
    if (ready.isErr()) return err(ready.error);
    const text = `select ${identifier(schema)}.start_from($1) as start`;
    const rows = await ask("convert a position", query(sql, text, [`${old}`]), MAX_DELAY_MS);
    return explain(rows).andThen(([{ start }]) => ok(Number(start)));
  }

  return {
    ...reader,
    source,
    readStream: (stream, options) => reader.readStream(stream, options).then(explain),
    iterateStream: (stream, options) => explainEach(reader.iterateStream(stream, options)),
    readAll: (options) => reader.readAll(options).then(explain),
    iterateAll: (options) => explainEach(reader.iterateAll(options)),
    startFrom,
    migrate: async (options) =>
      usable.isErr() ? usable : await migrateAdoption(adoption, options ?? {}),
    remove: (options) => removeAdoption(adoption, options ?? {}).finally(() => passed = false),
  };
}
