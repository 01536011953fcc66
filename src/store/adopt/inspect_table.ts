import { err, type Result } from "neverthrow";
import { quote } from "../../core/describe.ts";
import { configuration, type ConfigurationError, type DatabaseError } from "../../core/errors.ts";
import { fitLayout, type FittedTable } from "../../core/fit_layout.ts";
import type { Layout } from "../../core/layout.ts";
import { ask } from "../../postgres/ask.ts";
import { type Client, identifier, query } from "../../postgres/query.ts";

// A domain may refuse null, so a key is copied as the type under it.
const FACTS = `
  with recursive types (number, type, modifier) as (
    select attnum, atttypid, atttypmod from pg_attribute
    where attrelid = to_regclass($1) and attnum > 0 and not attisdropped
    union all
    select number, typbasetype, typtypmod from types join pg_type on oid = type where typtype = 'd'
  )
  select to_regclass($2) is not null as native, (
    select json_build_object(
      'schema', s.nspname, 'name', c.relname, 'kind', c.relkind, 'logged', c.relpersistence = 'p',
      'inherits', exists (select from pg_inherits where c.oid in (inhrelid, inhparent)),
      'owned', pg_has_role(c.relowner, 'usage'), 'filtered', row_security_active(c.oid),
      'columns', array(
        select json_build_object(
          'name', a.attname, 'type', t.typname, 'declared', format_type(t.oid, modifier),
          'collation', nullif(a.attcollation, 0)::regcollation::text)
        from types join pg_type t on t.oid = type and t.typtype <> 'd'
        join pg_attribute a on a.attrelid = c.oid and a.attnum = number),
      'key', (
        select json_agg(a.attname order by place) from pg_index i
        cross join generate_series(0, i.indnkeyatts - 1) place
        left join pg_attribute a on a.attrelid = c.oid and a.attnum = i.indkey[place]
        where i.indrelid = c.oid and i.indisunique and i.indisvalid and i.indimmediate
          and i.indpred is null
        group by i.indexrelid, i.indisprimary having every(a.attnotnull is true)
        order by i.indisprimary desc, count(*), i.indexrelid limit 1))
    from pg_class c join pg_namespace s on s.oid = c.relnamespace where c.oid = to_regclass($1)
  ) as facts`;

/** Looks a layout's table up, and checks that it can be adopted into `schema`. It locks nothing. */
export async function inspectTable(
  sql: Client,
  schema: string,
  layout: Layout,
): Promise<Result<FittedTable, ConfigurationError | DatabaseError>> {
  const rows = await ask(
    `look up table ${quote(layout.table)}`,
    query(sql, FACTS, [layout.table, `${identifier(schema)}.store_migrations`]),
  );
  return rows.andThen(([{ native, facts }]) =>
    native === "t"
      ? err(configuration(
        `Schema ${quote(schema)} holds an event store. Adopt the table into another schema.`,
      ))
      : fitLayout(layout, facts === null ? undefined : JSON.parse(facts), schema)
  );
}
