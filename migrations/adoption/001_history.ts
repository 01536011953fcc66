import type { FittedTable } from "../../src/core/fit_layout.ts";
import { FOLLOWED, inStreamOrder, keyNames, list, placeNames, sameKey } from "./001_columns.ts";

// Row security then fails a query, where it would have hidden rows from it.
const WHOLE_TABLE = `language plpgsql set row_security = off set jit = off set work_mem = '64MB'`;

/** The type that `forget_deleted()` gives the events of deleted rows. */
export const FORGOTTEN = "'tidemark.deleted'";

/** The work on the whole table: numbering what the triggers did not see, above all. */
export function historySql(schema: string, table: FittedTable): string {
  const numbered = `${schema}.numbered`;
  const keys = keyNames(table);
  const news = keyNames(table, "new");
  const place = placeNames(table).join(", ");
  const same = sameKey(table, "n", "p");
  const unnumbered = `select * from ${schema}.places p
    where not exists (select from ${numbered} n where ${same} and not n.deleted)`;
  const ties = [`id collate "C"`, ...keys];
  const sorted = table.columns.order === undefined
    ? `${unnumbered} order by p.stream collate "C", p.version, ${list("p", ties)}`
    : inStreamOrder(unnumbered, ties);
  return `
-- Brings positions in line with rows that changed while they had none, or no triggers.
create function ${schema}.reconcile(base bigint) returns void ${WHOLE_TABLE} as $fn$
declare
  seen constant bigint[] := array(select number from ${schema}.changes);
  p record;
begin
  for p in select * from ${schema}.changes c
    where c.number = any(seen) and (${list("c", keys)}) <> (${list("c", news)}) order by c.number
  loop
    update ${numbered} n set (${keys.join(", ")}) = row(${list("p", news)})
    where n.position <= base and ${same};
  end loop;
  update ${numbered} n set deleted = true
  where n.position <= base and not n.deleted and (
    (${list("n", keys)}) in (select ${keys.join(", ")} from ${schema}.changes where deleted)
    or exists (select from ${schema}.changes where truncated));
  delete from ${schema}.changes where number = any(seen);
end $fn$;

-- The check on xmin leaves alone what a trigger has brought up to date meanwhile.
create function ${schema}.refresh() returns void ${WHOLE_TABLE} as $fn$
begin
  update ${numbered} stale set (${FOLLOWED.join(", ")}) = (${list("fresh", FOLLOWED)})
  from (
    select n.position, n.xmin as seen, ${list("p", FOLLOWED)}
    from ${numbered} n join ${schema}.places p on ${same}
    where not n.deleted and (${list("n", FOLLOWED)}) <> (p.stream collate "C", p.version,
      p.type collate "C", p.size)
  ) fresh
  where stale.position = fresh.position and stale.xmin = fresh.seen;
end $fn$;

-- Takes the next step, in read committed: sort the rows once, number some, or finish. A step
-- commits with the record of it, so callers may crash, and take turns.
create function ${schema}.number_history(chunk bigint, out so_far bigint, out in_all bigint)
${WHOLE_TABLE} as $fn$
declare
  state ${schema}.adoption;
begin
  select * into state from ${schema}.adoption for update;
  if state.total is null then
    create table ${schema}.unnumbered as
    select row_number() over () as number, ${place} from (${sorted}) p;
    get diagnostics state.total = row_count;
    create index on ${schema}.unnumbered (number);
    analyze ${schema}.unnumbered (number);
  elsif state.numbered < state.total then
    -- History ends where the triggers began, so that no gap passes for a backlog.
    insert into ${numbered} (position, ${place})
    select state.base - state.total + number, ${place} from ${schema}.unnumbered
    where number > state.numbered and number <= state.numbered + chunk;
    state.numbered := least(state.numbered + chunk, state.total);
  else
    drop table if exists ${schema}.unnumbered;
    analyze ${numbered} (position, version, deleted, ${keys.join(", ")});
    if state.round > 1 and not state.complete or exists (select from ${schema}.changes) then
      perform ${schema}.reconcile(state.base);
      perform ${schema}.refresh();
    end if;
    state.complete := true;
  end if;
  update ${schema}.adoption
  set total = state.total, numbered = state.numbered, complete = state.complete;
  so_far := state.numbered;
  in_all := state.total;
end $fn$;

-- Lets consumers pass the events whose rows are gone, and gives how many those were.
create function ${schema}.forget_deleted() returns bigint ${WHOLE_TABLE} as $fn$
declare
  forgotten bigint;
begin
  perform ${schema}.epoch();
  update ${numbered} n set deleted = true, type = ${FORGOTTEN}
  where n.type <> ${FORGOTTEN}
    and (n.deleted or not exists (select from ${schema}.places p where ${same}));
  get diagnostics forgotten = row_count;
  return forgotten;
end $fn$;

-- A row that is still open lies beyond the horizon, and every other is seen by the later query.
create function ${schema}.start_from(old text) returns bigint ${WHOLE_TABLE} as $fn$
declare
  horizon constant bigint := coalesce((${schema}.horizon()).safe, 0);
begin
  return (
    select least(horizon, min(n.position) - 1)
    from ${numbered} n join ${schema}.places p on ${same}
    where not n.deleted
      and (p.ord is null or p.ord > old::${table.columns.order?.type ?? "integer"}));
end $fn$;`;
}
