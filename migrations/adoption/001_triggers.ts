import type { FittedTable } from "../../src/core/fit_layout.ts";
import { announcedSetting, positions, wakeUp } from "../store/001_order.ts";
import { ON_INDEX } from "../store/001_reads.ts";
import { REPLICA } from "./001_attach.ts";
import {
  FOLLOWED,
  inStream,
  inStreamOrder,
  keyNames,
  list,
  placeNames,
  sameKey,
} from "./001_columns.ts";

// Writers need no rights in the schema, and nothing on their search_path is ever run.
const TRIGGER = `returns trigger language plpgsql security definer
set search_path = pg_catalog, pg_temp ${ON_INDEX}`;

/** The functions that run in the writers' transactions. */
export function triggersSql(schema: string, table: FittedTable): string {
  const numbered = `${schema}.numbered`;
  const disorder = `${announcedSetting(schema)} || '_disorder'`;
  const keys = keyNames(table);
  const followed = [...keys, ...FOLLOWED];
  const insert = (rows: string, first = "true"): string =>
    `insert into ${numbered} (position, xact, settles, ${placeNames(table).join(", ")})
    select nextval(${positions(schema)}), pg_current_xact_id(), settles and ${first},
      ${list("p", placeNames(table))}
    from ${rows};`;
  // Under serializable, the trigger reads nothing: a read could make the writer's commit fail.
  const numberer = (name: string, rows: string, before: string, inserts: string): string => `
create function ${schema}.${name}() ${TRIGGER} as $fn$
declare
  settles boolean := coalesce(current_setting(${announcedSetting(schema)}, true), '') = '';
  added bigint;
  done text;
begin
  ${before}
  if not settles and current_setting(${disorder}, true) is distinct from 'on'
    and current_setting('transaction_isolation') <> 'serializable'
  then
    settles := exists (select from ${rows} where p.version < (
      select n.version from ${numbered} n where ${inStream("p.stream")}
      order by n.version desc limit 1));
    if settles then done := set_config(${disorder}, 'on', true); end if;
  end if;
  done := ${schema}.announce();
  ${inserts}
  return null;
end $fn$;`;
  const inserted = `inserted t, ${schema}.place(t) p`;
  const sorted = inStreamOrder(
    `select ${list("p", placeNames(table))}, row_number() over () as ord from ${inserted}`,
  );
  return `
${
    numberer(
      "number_statement",
      inserted,
      `if ${REPLICA} then return null; end if;
  select count(*) into added from inserted;
  if added = 0 then return null; end if;`,
      `if added = 1 then ${insert(inserted)}
  else ${insert(`(${sorted}) p`, "p.ord = 1")}
  end if;`,
    )
  }

-- Logical replication fires no statement triggers.
${numberer("number_row", `${schema}.place(new) p`, "", insert(`${schema}.place(new) p`))}

-- Runs as the transaction ends, when all of its rows are known and none is visible yet.
create function ${schema}.settle() ${TRIGGER} as $fn$
declare
  done text;
begin
  if current_setting(${disorder}, true) = 'on' then
    done := set_config(${disorder}, '', true);
    update ${numbered} n set position = moved.position
    from (
      select p.ord, nextval(${positions(schema)}) as position
      from (${
    inStreamOrder(`select position as ord, stream, version from ${numbered}
        where position > nullif(current_setting(${announcedSetting(schema)}, true), '')::bigint
          and xact = pg_current_xact_id()`)
  }) p
    ) moved
    where n.position = moved.ord;
  end if;
  -- A transaction that has notified cannot be prepared.
  if current_setting('tidemark.notify', true) = 'off'
    or current_setting('max_prepared_transactions') <> '0'
    and coalesce(current_query() ~* 'prepare[[:space:]]+transaction', true)
  then
    return null;
  end if;
  -- Transactions that notify commit one at a time, so of those that commit together only one does.
  if pg_try_advisory_xact_lock(hashtextextended('tidemark notify', ${positions(schema)}::oid::int8))
  then
    done := ${wakeUp(schema)};
  end if;
  return null;
end $fn$;

create constraint trigger settle after insert on ${numbered} deferrable initially deferred
  for each row when (new.settles) execute function ${schema}.settle();
alter table ${numbered} enable always trigger settle;

-- Keeps a position with its row, and away from a later row that reuses the key.
create function ${schema}.follow() ${TRIGGER} as $fn$
declare
  was record;
  becomes record;
begin
  if tg_op = 'TRUNCATE' then
    insert into ${schema}.changes (deleted, truncated)
    select true, true from ${schema}.adoption where not complete;
    update ${numbered} set deleted = true where not deleted;
    return null;
  end if;
  select * into was from ${schema}.place(old);
  if tg_op = 'DELETE' then
    becomes := was;
  else
    select * into becomes from ${schema}.place(new);
    if (${list("was", followed)}) = (${list("becomes", followed)}) then return null; end if;
  end if;
  update ${numbered} n
  set (deleted, ${followed.join(", ")}) = (tg_op = 'DELETE', ${list("becomes", followed)})
  where ${inStream("was.stream")} and n.version = was.version
    and ${sameKey(table, "n", "was")} and not n.deleted;
  -- A size that is out of date is not worth stopping consumers for.
  if not found and (tg_op = 'DELETE' or
    (${list("was", followed.slice(0, -1))}) <> (${list("becomes", followed.slice(0, -1))}))
  then
    insert into ${schema}.changes (deleted, ${[...keys, ...keyNames(table, "new")].join(", ")})
    values (tg_op = 'DELETE', ${list("was", keys)}, ${list("becomes", keys)});
  end if;
  return null;
end $fn$;

revoke execute on function ${schema}.number_statement, ${schema}.number_row, ${schema}.settle,
  ${schema}.follow from public;`;
}
