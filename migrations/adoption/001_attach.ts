import { positions } from "../store/001_order.ts";

/** The condition under which rows are numbered one by one, and not by statement. */
export const REPLICA = "current_setting('session_replication_role') = 'replica'";

/** The functions that put the triggers on the table, check them and take them off. */
export function attachSql(schema: string): string {
  return `
-- "enable trigger" leaves neither of these modes, so it shows that a trigger was once disabled.
create view ${schema}.triggers as
select 'tidemark_' || w.name || '_' || left(md5($name$${schema}$name$), 8) as name,
  w.mode, w.definition
from (values
  ('insert', 'always', $text$after insert on %s referencing new table as inserted
    execute function %s.number_statement()$text$),
  ('replica', 'replica', $text$after insert on %s for each row when (${REPLICA})
    execute function %s.number_row()$text$),
  ('update', 'always', 'after update on %s for each row execute function %s.follow()'),
  -- PostgreSQL refuses to make a table with such a trigger a partition or a child, whose statement
  -- triggers an insert into the parent would pass by.
  ('delete', 'always', $text$after delete on %s referencing old table as gone for each row
    execute function %s.follow()$text$),
  ('truncate', 'always', 'after truncate on %s execute function %s.follow()')
) w (name, mode, definition);

create function ${schema}.attached() returns boolean language plpgsql stable as $fn$
begin
  return not exists (
    select from ${schema}.triggers w where not exists (
      select from pg_trigger t
      where t.tgrelid = (select adopted from ${schema}.adoption) and t.tgname = w.name::name
        and t.tgenabled = case w.mode when 'always' then 'A' else 'R' end::"char"));
end $fn$;

-- The first lock holds up no writer, and is awaited long enough for autovacuum to give way.
create function ${schema}.lock_table(mode text, wait_ms integer) returns regclass
language plpgsql as $fn$
declare
  adopted constant regclass := (select adopted from ${schema}.adoption);
begin
  execute format('lock table only %s in share update exclusive mode', adopted);
  perform set_config('lock_timeout', wait_ms::text, true);
  execute format('lock table only %s in %s mode', adopted, mode);
  return adopted;
end $fn$;

-- Under the lock no insert is open, so each row is either there already or will meet the triggers.
-- The table's size bounds its rows, which reserves their positions without counting them.
create function ${schema}.attach(wait_ms integer) returns void language plpgsql as $fn$
declare
  target regclass;
  wanted record;
  last bigint;
begin
  if ${schema}.attached() then return; end if;
  perform from ${schema}.adoption where complete for update;
  if not found or ${schema}.attached() then return; end if;
  target := ${schema}.lock_table('share row exclusive', wait_ms);
  for wanted in select * from ${schema}.triggers loop
    execute format('create or replace trigger %I ', wanted.name)
      || format(wanted.definition, target, $name$${schema}$name$);
    execute format('alter table %s enable %s trigger %I', target, wanted.mode, wanted.name);
  end loop;
  -- A row takes at least a header of 24 bytes and a pointer of 4.
  last := coalesce(pg_sequence_last_value(${positions(schema)}), 0) + pg_relation_size(target) / 28;
  if last > 0 then perform setval(${positions(schema)}, last); end if;
  update ${schema}.adoption
  set round = round + 1, base = last, total = null, numbered = 0, complete = false;
end $fn$;

create function ${schema}.detach(wait_ms integer) returns void language plpgsql as $fn$
declare
  target regclass;
  wanted record;
begin
  if not exists (select from pg_class, ${schema}.adoption where oid = adopted) then return; end if;
  target := ${schema}.lock_table('access exclusive', wait_ms);
  for wanted in select * from ${schema}.triggers loop
    execute format('drop trigger if exists %I on %s', wanted.name, target);
  end loop;
end $fn$;`;
}
