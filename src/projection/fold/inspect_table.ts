import { err, type Result } from "neverthrow";
import type { ConfigurationError, DatabaseError } from "../../core/errors.ts";
import { type Layout, layoutOf, misfit } from "../../core/fold_layout.ts";
import type { FoldProjector } from "../../core/projector.ts";
import { ask } from "../../postgres/ask.ts";
import { query, type Queryable } from "../../postgres/query.ts";

/** What `parse_ident` and `to_regclass` raise for something that is not a table's name. */
const BAD_NAME = /^(22023|42601|42602|0A000)$/;

/** SQL for a value that changes with the table's definition, given SQL for its oid. */
export function fingerprintOf(oid: string): string {
  return `(select ${oid}::oid || ':' || count(*) || ':' || sum(xmin::text::bigint) from (
    select xmin from pg_class where oid = ${oid}
    union all select xmin from pg_attribute where attrelid = ${oid} and attnum > 0
    union all select xmin from pg_constraint where conrelid = ${oid}
    union all select xmin from pg_index where indrelid = ${oid}
    union all select xmin from pg_trigger where tgrelid = ${oid}
    union all select xmin from pg_enum where enumtypid = any (array(
      select (select coalesce(nullif(typelem, 0), oid) from pg_type where oid = atttypid)
      from pg_attribute where attrelid = ${oid} and attnum > 0))
  ) definition)`;
}

const namesOf = (numbers: string): string =>
  `array(select (select attname from pg_attribute where attrelid = c.oid and attnum = number)
    from unnest(${numbers}) number)`;

// `layers` peels domains and one array off a column's type, down to the type of its values.
const COLUMNS = `select coalesce(json_agg(json_build_object(
    'name', attname, 'declared', format_type(atttypid, atttypmod),
    'base', format_type(t.oid, leaf.typmod), 'typmod', leaf.typmod,
    'builtin', case when t.typnamespace = 'pg_catalog'::regnamespace then t.typname end,
    'labels', case when t.typtype = 'e' and not leaf.in_domain
      then array(select enumlabel from pg_enum where enumtypid = t.oid) end,
    'array', leaf.in_array, 'domain', leaf.in_domain,
    'collation', nullif(attcollation, 0)::regcollation::text,
    'deterministic', coalesce(
      (select collisdeterministic from pg_collation where oid = attcollation), true),
    'notNull', attnotnull,
    'hasDefault', atthasdef or attidentity <> ''
      or (select typdefault is not null from pg_type where oid = atttypid),
    'fresh', attidentity <> '' or exists (
      select from pg_attrdef where adrelid = attrelid and adnum = attnum
        and pg_get_expr(adbin, adrelid) ~ '^(nextval|gen_random_uuid|uuidv[47])[(][^()]*[)]$'),
    'generated', attgenerated <> '' or attidentity = 'a', 'computed', attgenerated <> ''
  ) order by attnum), '[]')
  from pg_attribute, lateral (
    with recursive layers (depth, type, typmod, in_array, in_domain) as (
      select 0, atttypid, atttypmod, false, false
      union all
      select depth + 1, case when typtype = 'd' then typbasetype else typelem end,
        case when typtype = 'd' then typtypmod else typmod end,
        in_array or typtype <> 'd', in_domain or typtype = 'd'
      from layers join pg_type on oid = type
      where typtype = 'd' or typoutput = 'array_out'::regproc and not in_array
    ) select * from layers order by depth desc limit 1
  ) leaf join pg_type t on t.oid = leaf.type
  where attrelid = c.oid and attnum > 0 and not attisdropped`;

const CHECKS = `select coalesce(json_agg(json_build_object(
    'sql', pg_get_expr(conbin, conrelid), 'columns', ${namesOf("conkey")})), '[]')
  from pg_constraint where conrelid = c.oid and contype = 'c'`;

const INDEXES = `select coalesce(json_agg(json_build_object(
    'keys', ${namesOf("indkey[0:indnkeyatts - 1]")}, 'columns', ${namesOf("indkey")},
    'exclusive', indisunique or indisexclusion,
    'identifies', indisunique and indimmediate and indisvalid and indnkeyatts = 1
      and indpred is null and indcollation[0] = (
        select attcollation from pg_attribute where attrelid = c.oid and attnum = indkey[0]),
    'predicate', case when indpred is not null then json_build_object(
      'sql', pg_get_expr(indpred, indrelid),
      'columns', ${
  namesOf(`array(select refobjsubid from pg_depend
        where classid = 'pg_class'::regclass and objid = indexrelid and refobjid = c.oid)`)
}) end)), '[]')
  from pg_index where indrelid = c.oid`;

// `reach` is every table that a write to this one may write to.
const TABLE = `with recursive reach (relation, cascaded) as (
    select c.oid, false
    union
    select next.* from reach, lateral (
      select inhrelid, cascaded from pg_inherits where inhparent = relation
      union all select conrelid, true from pg_constraint
      where confrelid = relation and (confdeltype not in ('a', 'r') or confupdtype not in ('a', 'r'))
    ) next
  ), triggers as (select * from pg_trigger where tgrelid in (select relation from reach))
  select json_build_object(
    'sql', name, 'fingerprint', ${fingerprintOf("c.oid")},
    'ordinary', (relkind = 'p' or relkind = 'r'
        and not exists (select from pg_inherits where inhparent = c.oid))
      and not exists (select from pg_rewrite where ev_class = c.oid),
    'columns', (${COLUMNS}), 'checks', (${CHECKS}), 'indexes', (${INDEXES}),
    'reactive', row_security_active(c.oid) or exists (select from triggers where not tgisinternal)
      or exists (select from reach where relation = c.oid and cascaded),
    'guarded', relkind = 'p' or relispartition or exists (select from triggers)
      or current_setting('server_encoding') <> 'UTF8',
    'deferrable', exists (select from triggers where tgdeferrable))`;

const INSPECT = `select (select (${TABLE}) from pg_class c where c.oid = to_regclass(name))
  from (
    select string_agg(quote_ident(part), '.' order by place) as name
    from unnest(parse_ident($1)) with ordinality as parts (part, place)
  ) given`;

/** Reads a fold's table from the catalog, in one snapshot, and matches the projector to it. */
export async function inspectTable(
  sql: Queryable,
  projector: FoldProjector,
): Promise<Result<Layout, ConfigurationError | DatabaseError>> {
  const found = await ask(
    "inspect a fold's table",
    query(sql, INSPECT, [projector.table]).values(),
  );
  if (found.isOk()) return layoutOf(projector, JSON.parse(found.value[0][0] ?? "null"));
  return err(
    BAD_NAME.test(found.error.code)
      ? misfit(projector, `that is not a table's name. Write it as in SQL: app."Order Totals".`)
      : found.error,
  );
}
