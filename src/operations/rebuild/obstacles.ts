import type { Problem } from "../../core/checks.ts";
import { quote } from "../../core/describe.ts";
import type { Progress } from "../../core/progress.ts";
import type { Projector } from "../../core/projector.ts";
import { foreignRowsOf } from "../../core/rebuild.ts";
import { identifier, query, type Queryable } from "../../postgres/query.ts";
import type { Destination } from "../../projection/destination.ts";
import { OWNED_SEQUENCES } from "./describe_tables.ts";
import { type LiveTable, oidsOf, qualified, type Shadow } from "./shadow.ts";

const own = (catalog: string, column: string): string =>
  `select '${catalog}'::regclass, oid from ${catalog} where ${column} = any ($1::oid[])`;

// What a copy carries over is listed, and whatever else depends on any of that is in the way. So a
// kind of object that nobody thought of is refused, not lost.
const OBSTACLES = `with t as (select * from pg_class where oid = any ($1::oid[])),
  carried (class, id) as (
    select 'pg_class'::regclass, unnest(array[oid, reltoastrelid]) from t
    union all select 'pg_class'::regclass, indexrelid from pg_index
    where indrelid in (select unnest(array[oid, reltoastrelid]) from t)
    union all select 'pg_class'::regclass, objid from (${OWNED_SEQUENCES}) owned
    union all select 'pg_type'::regclass, unnest(array[oid, typarray]) from pg_type
    where oid in (select reltype from t)
    union all ${own("pg_constraint", "conrelid")} union all ${own("pg_attrdef", "adrelid")}
    union all ${own("pg_trigger", "tgrelid")} union all ${own("pg_policy", "polrelid")}
    union all ${own("pg_statistic_ext", "stxrelid")})
  select pg_describe_object(classid, objid, objsubid) as thing, 'depends on its tables' as fault
  from carried join pg_depend on refclassid = class and refobjid = id
  where id <> 0 and deptype <> 'i'
    and ((classid, objid) not in (select * from carried) or class = 'pg_type'::regclass)
  union all select 'foreign key ' || conname, 'refers to a table that it does not declare'
  from pg_constraint where conrelid = any ($1::oid[]) and contype = 'f'
    and confrelid <> all ($1::oid[])
  union all select 'index ' || indexrelid::regclass, 'is not valid'
  from pg_index where indrelid = any ($1::oid[]) and not indisvalid
  union all select t.oid::regclass::text, fault from t, lateral (values
    (relkind <> 'r' or reloftype <> 0 or exists (select from pg_inherits where inhrelid = t.oid),
      'is a view, a foreign or typed table, or part of a partitioned or inherited one'),
    (not pg_has_role(relowner, 'usage'), 'belongs to another role'),
    (exists (select from t other where other.relname = t.relname and other.oid <> t.oid),
      'shares its name with another of its tables'),
    (exists (select from pg_depend where classid = 'pg_class'::regclass and objid = t.oid
      and deptype = 'e'), 'belongs to an extension'),
    (exists (select from pg_seclabel where classoid = 'pg_class'::regclass and objoid = t.oid),
      'has a security label'),
    (exists (select from pg_subscription_rel where srrelid = t.oid)
      or exists (select from pg_publication p, pg_get_publication_tables(p.pubname::text) published
        where published.relid = t.oid), 'is in a publication or a subscription')
  ) faults (found, fault) where found
  order by 1 limit 1`;

// Only tables are moved out of the shadow schema, with their sequences and statistics.
const LEFTOVERS = `select pg_describe_object(classid, objid, 0) as thing from pg_depend
  where refclassid = 'pg_namespace'::regclass
    and refobjid = (select oid from pg_namespace where nspname = $2)
    and classid <> 'pg_statistic_ext'::regclass
    and not (classid = 'pg_class'::regclass
      and (objid = any ($1::oid[]) or objid in (select objid from (${OWNED_SEQUENCES}) owned)))`;

/** Names something about the tables that replacing them would break or lose. */
export async function obstacleOf(sql: Queryable, tables: readonly LiveTable[]): Promise<Problem> {
  const [found] = await query(sql, OBSTACLES, [oidsOf(tables)]);
  return found && `${quote(found.thing)} ${found.fault}, which a swap cannot carry over. ` +
      "Change that for the rebuild, or replay the projector instead";
}

/** Names something in the shadow schema that is not part of its tables. */
export async function leftoverOf(
  sql: Queryable,
  schema: string,
  shadows: readonly LiveTable[],
): Promise<Problem> {
  const [found] = await query(sql, LEFTOVERS, [oidsOf(shadows), schema]);
  return found && `alter or reset made ${quote(found.thing)}, which is not one of its tables. ` +
      "Create that before the rebuild";
}

/** Names a table that the swap would empty of rows which may not have come from events. */
export async function lostRowsOf(
  sql: Queryable,
  destination: Destination,
  projector: Projector,
  live: readonly Progress[],
  { schema, tables }: Shadow,
): Promise<Problem> {
  // A first run may have begun since `live` was read. Its rows are its own, and the swap waits.
  const begun = live.length > 0
    ? "false"
    : `exists (select from ${identifier(destination.schema)}.progress where projector = $1)`;
  const why = foreignRowsOf(projector, live);
  for (const table of why === undefined ? [] : tables) {
    const emptied = await query(
      sql,
      `select where exists (table ${qualified(table)})
         and not exists (table ${qualified(table, schema)}) and not ${begun}`,
      [projector.name],
    );
    if (emptied.length > 0) return `table ${quote(table.name)} would lose all its rows, and ${why}`;
  }
}
