import { identifier, query, type Queryable } from "../../postgres/query.ts";
import { digest, type LiveTable, oidsOf, setLocal } from "./shadow.ts";

/** All that defines some tables, short of their rows. */
export interface Description {
  /** Statements that make the same tables in the first schema of the search path. */
  readonly script: string;
  /** The rest of the search path that the script needs. */
  readonly path: string;
  /** Changes whenever the definition does. */
  readonly fingerprint: string;
}

/** SQL for the names and types of a table's columns, given SQL for its oid. */
export function columnsOf(oid: string): string {
  return `(select string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', '
    order by attnum) from pg_attribute where attrelid = ${oid} and attnum > 0 and not attisdropped)`;
}

/** SQL for the sequences that belong to the columns of the tables in `$1`. */
export const OWNED_SEQUENCES = `select objid, refobjid, refobjsubid from pg_depend
  where classid = 'pg_class'::regclass and refclassid = classid and refobjid = any ($1::oid[])
    and deptype in ('a', 'i') and objid in (select seqrelid from pg_sequence)`;

const role = (oid: string): string =>
  `case when ${oid} = 0 then 'public' else ${oid}::regrole::text end`;

const options = (array: string, prefix = ""): string =>
  `(select string_agg(format('${prefix}%I = %L', option_name, option_value), ', ')
    from pg_options_to_table(${array}))`;

const PARTS = `
  t as (select *, quote_ident(relname) as name from pg_class where oid = any ($1::oid[])),
  col as (
    select a.*, t.name as tab, format('alter table %s alter %I', t.name, attname) as alter_it
    from t join pg_attribute a on attrelid = t.oid and attnum > 0 and not attisdropped),
  seq as (
    select s.oid, quote_ident(s.relname) as name, s.relacl, s.relowner, seqtypid, tab, attname,
      attidentity, alter_it, format('increment %s minvalue %s maxvalue %s start %s cache %s %s cycle',
        seqincrement, seqmin, seqmax, seqstart, seqcache, case when not seqcycle then 'no' end) as how
    from (${OWNED_SEQUENCES}) owned join col on attrelid = refobjid and attnum = refobjsubid
    join pg_class s on s.oid = objid join pg_sequence on seqrelid = objid),
  ix as (
    select i.*, t.name as tab, quote_ident(c.relname) as name, c.reloptions, c.reltablespace
    from t join pg_index i on indrelid = t.oid join pg_class c on c.oid = indexrelid),
  con as (select c.*, t.name as tab from t join pg_constraint c on conrelid = t.oid),
  trg as (select g.*, t.name as tab from t join pg_trigger g on tgrelid = t.oid and not tgisinternal),
  pol as (select p.*, t.name as tab from t join pg_policy p on polrelid = t.oid),
  stx as (select s.* from t join pg_statistic_ext s on stxrelid = t.oid),
  granted as (
    select 'table ' || name as what, coalesce(relacl, acldefault('r', relowner)) as acl, relowner
    from t union all
    select 'sequence ' || name, coalesce(relacl, acldefault('s', relowner)), relowner from seq)`;

// Each gives statements, and may rely on those of the ones before it.
const STEPS = [
  `select format('create %s table %s (like %s.%s including generated including storage
       including compression) using %I %s',
     case when relpersistence = 'u' then 'unlogged' end, name, relnamespace::regnamespace, name,
     (select amname from pg_am where oid = relam),
     (select format('tablespace %I', spcname) from pg_tablespace where oid = reltablespace)) from t`,
  `select format('create sequence %s as %s %s owned by %s.%I', name, seqtypid::regtype, how, tab,
     attname) from seq where attidentity = ''
   union all select format('%s add generated %s as identity (sequence name %s %s)', alter_it,
     case attidentity when 'a' then 'always' else 'by default' end, name, how)
   from seq where attidentity <> ''`,
  `select alter_it || ' set default ' || pg_get_expr(adbin, adrelid)
   from col join pg_attrdef on adrelid = attrelid and adnum = attnum where attgenerated = ''
   union all select alter_it || ' set statistics ' || attstattarget from col where attstattarget >= 0
   union all select alter_it || ' set (' || ${options("attoptions")} || ')' from col
   union all select 'alter table ' || name || ' set (' || ${options("reloptions")} || ')' from t
   union all select 'alter table ' || name || ' set (' || ${
    options("(select reloptions from pg_class where oid = t.reltoastrelid)", "toast.")
  } || ')' from t`,
  `select format('alter table %s add constraint %I %s', tab, conname, pg_get_constraintdef(oid))
   from con where contype in ('c', 'p', 'u', 'x')
   union all select pg_get_indexdef(indexrelid, 0, true) from ix
   where indexrelid not in (select conindid from con where contype in ('p', 'u', 'x'))`,
  `select format('alter table %s add constraint %I %s', tab, conname, pg_get_constraintdef(oid))
   from con where contype = 'f'
   union all select 'alter index ' || name || ' set (' || ${options("reloptions")} || ')' from ix
   union all select format('alter index %s set tablespace %I', name, spcname)
   from ix join pg_tablespace s on s.oid = reltablespace
   union all select format('alter table %s cluster on %s', tab, name) from ix where indisclustered
   union all select format('alter table %s replica identity using index %s', tab, name)
   from ix where indisreplident
   union all select format('alter table %s replica identity %s', name,
     case relreplident when 'f' then 'full' else 'nothing' end)
   from t where relreplident in ('f', 'n')
   union all select overlay(pg_get_statisticsobjdef(oid) placing ''
     from length('create statistics ') + 1 for length(stxnamespace::regnamespace || '.')) from stx
   union all select pg_get_triggerdef(oid, true) from trg`,
  `select format('alter table %s %s trigger %I', tab, case tgenabled when 'D' then 'disable'
     when 'R' then 'enable replica' else 'enable always' end, tgname) from trg where tgenabled <> 'O'
   union all select format('alter statistics %I set statistics %s', stxname, stxstattarget)
   from stx where stxstattarget >= 0
   union all select format('create policy %I on %s as %s for %s to %s %s %s', polname, tab,
     case when polpermissive then 'permissive' else 'restrictive' end,
     case polcmd when 'r' then 'select' when 'a' then 'insert' when 'w' then 'update'
       when 'd' then 'delete' else 'all' end,
     (select string_agg(${role("id")}, ', ') from unnest(polroles) id),
     'using (' || pg_get_expr(polqual, polrelid) || ')',
     'with check (' || pg_get_expr(polwithcheck, polrelid) || ')') from pol
   union all select format('alter table %s enable row level security', name) from t
   where relrowsecurity
   union all select format('alter table %s force row level security', name) from t
   where relforcerowsecurity`,
  `select format('comment on %s is %L', what, description) from (
     select 'table ' || name, 'pg_class', oid, 0 from t
     union all select format('column %s.%I', tab, attname), 'pg_class', attrelid, attnum from col
     union all select 'sequence ' || name, 'pg_class', oid, 0 from seq
     union all select 'index ' || name, 'pg_class', indexrelid, 0 from ix
     union all select format('constraint %I on %s', conname, tab), 'pg_constraint', oid, 0 from con
     union all select format('trigger %I on %s', tgname, tab), 'pg_trigger', oid, 0 from trg
     union all select format('policy %I on %s', polname, tab), 'pg_policy', oid, 0 from pol
     union all select format('statistics %I', stxname), 'pg_statistic_ext', oid, 0 from stx
   ) things (what, class, id, part)
   join pg_description on classoid = class::regclass and objoid = id and objsubid = part
   union all select format('alter table %s owner to %s', name, relowner::regrole) from t`,
  // Default privileges gave the new tables rights that the live ones may not have.
  `select format('revoke all on %s from %s', what, ${role("id")}) from granted, lateral (
     select relowner union select (aclexplode(defaclacl)).grantee from pg_default_acl
     where defaclnamespace = 0) roles (id)`,
  `select format('grant %s %s on %s to %s %s', privilege_type, columns, what, ${role("grantee")},
     case when is_grantable then 'with grant option' end)
   from (select what, acl, '' as columns from granted
     union all select 'table ' || tab, attacl, format('(%I)', attname) from col) acls,
   aclexplode(acl)`,
];

// The script leaves columns to LIKE, so the fingerprint takes them separately.
const DESCRIBE = `with ${PARTS}
  select (
    select string_agg(statement, E';\\n' order by step, statement collate "C") from (
      ${STEPS.map((step, at) => `select ${at}, * from (${step}) step`).join(" union all ")}
    ) steps (step, statement)
  ) as script, (
    select json_agg(json_build_array(tab, attname, atttypid, atttypmod, attcollation, attnotnull,
      attstorage, attcompression, attgenerated, pg_get_expr(adbin, adrelid)) order by tab, attnum)
    from col left join pg_attrdef on adrelid = attrelid and adnum = attnum
  ) as columns`;

/** Reads the tables' definition. It leaves the transaction's search path changed. */
export async function describeTables(
  sql: Queryable,
  tables: readonly LiveTable[],
): Promise<Description> {
  // The server prints a name bare when the path finds it, and so the script can find a shadow.
  const path = tables.map(({ schema }) => identifier(schema)).join();
  await setLocal(sql, "search_path", path);
  await setLocal(sql, "jit", "off");
  const [{ script, columns }] = await query<Record<string, string>>(sql, DESCRIBE, [
    oidsOf(tables),
  ]);
  return { script, path, fingerprint: digest(script, columns) };
}
