/** The sequence that positions come from, as an SQL value. A schema's name holds no `$`. */
export function positions(schema: string): string {
  return `$name$${schema}.positions$name$::regclass`;
}

/** The name of the setting that holds what this transaction announced, as an SQL value. */
export function announcedSetting(schema: string): string {
  return `'tidemark.announced_' || ${positions(schema)}::oid::text`;
}

/** The call that wakes a store's consumers when the transaction commits. */
export function wakeUp(schema: string): string {
  return `pg_notify('tidemark', (parse_ident($name$${schema}$name$))[1])`;
}

/**
 * The writers' half of the order, and the store's identity. It needs no events table. A writer
 * calls `announce()`, and only then draws from {@link positions}, in the same transaction.
 */
export function orderSql(schema: string): string {
  return `
create table ${schema}.store (
  id uuid not null default gen_random_uuid(),
  single boolean primary key default true check (single)
);
insert into ${schema}.store default values;

-- With a cache, a session could draw a position below the one that it announced.
create sequence ${schema}.positions cache 1 maxvalue 9007199254740991;
-- Every reader needs it, and a grant on all tables leaves sequences out.
grant select on sequence ${schema}.positions to public;

-- Tells readers, until the transaction ends, that positions above the current one may yet commit.
create function ${schema}.announce() returns void language plpgsql as $fn$
declare
  setting constant text := ${announcedSetting(schema)};
  -- One key for the whole transaction: a new one for each append would fill the lock table.
  announced bigint := coalesce(
    nullif(current_setting(setting, true), '')::bigint,
    pg_sequence_last_value(${positions(schema)}));
  done text;
begin
  if announced is null then
    select last_value - 1 into announced from ${schema}.positions;
  end if;
  done := pg_advisory_xact_lock_shared(${positions(schema)}::oid::int, announced::bit(32)::int);
  done := set_config(setting, announced::text, true);
end $fn$;

-- The open transactions that have announced. A key holds the low 32 bits, and the sequence, which
-- is read after the locks and so is not below any of them, gives the rest.
create view ${schema}.announcements as
select pid, virtualtransaction,
  (select last_value - ((last_value - objid::bigint) & 4294967295) from ${schema}.positions)
    as position
from pg_locks
where locktype = 'advisory' and objsubid = 2 and mode = 'ShareLock'
  and classid = ${positions(schema)}::oid
  and database = (select oid from pg_database where datname = current_database());`;
}
