import { assertEquals, assertMatch } from "@std/assert";
import { projectionStore } from "../../src/operations/projection_store.ts";
import { unwrap, unwrapErr } from "../support/mod.ts";
import { add, pauseAt, setup, totals } from "./setup.ts";

// Roles that every server has, since a test's own would outlive its database.
const [owner, reader] = ["pg_read_all_settings", "pg_signal_backend"];

const ddl = `
  grant create on schema public to ${owner};
  create table totals (
    stream text collate "C" constraint "The Key" primary key with (fillfactor = 70),
    gone integer, total integer not null constraint positive check (total > 0),
    id serial, twice integer generated always as (total * 2) stored,
    label text default 'it''s 100% \\', touched boolean, span int4range,
    constraint apart exclude using gist (span with &&)
  ) with (fillfactor = 80, toast.autovacuum_enabled = false);
  alter table totals drop column gone, alter label set storage external,
    alter label set compression pglz, alter total set statistics 50,
    alter total set (n_distinct = 5), add constraint small check (total < 1000) not valid,
    replica identity using index "The Key", cluster on "The Key", enable row level security;
  alter sequence totals_id_seq rename to numbers;
  create unlogged table "Odd ""Lines""" (
    id smallint generated always as identity (sequence name line_ids start 10 increment 5),
    stream text collate "C" references totals on delete cascade deferrable initially deferred,
    unique (id, stream) deferrable
  );
  alter table "Odd ""Lines""" replica identity full, force row level security;
  create index big on totals (lower(label) text_pattern_ops desc) include (id) where total > 1;
  create statistics together (dependencies) on stream, total from totals;
  create function touch() returns trigger language plpgsql
    as 'begin new.touched = true; return new; end';
  create trigger touching before insert on totals for each row execute function touch();
  create trigger asleep before update of total on totals for each row when (new.total > 1)
    execute function touch();
  alter table totals disable trigger asleep, owner to ${owner};
  create policy lined on totals as restrictive for update to ${reader}
    using (exists (select from "Odd ""Lines""" l where l.stream = totals.stream)) with check (total > 0);
  grant select on totals to ${reader} with grant option; grant update (label) on totals to public;
  revoke truncate on totals from ${owner}; grant usage on sequence numbers, line_ids to ${reader};
  comment on table totals is 'a''; b'; comment on column totals.total is 'c';
  comment on index big is 'd'; comment on constraint positive on totals is 'e';
  comment on trigger touching on totals is 'f'; comment on policy lined on totals is 'g';
  comment on sequence numbers is 'h'; comment on statistics together is 'i';
  alter default privileges grant all on tables to public`;

// Written apart from the code that copies tables, so that it can show what that code forgets.
const CATALOG = `with c as (select * from pg_class where relnamespace = 'public'::regnamespace)
  select row(relname, relkind, relpersistence, relowner::regrole, reloptions, relreplident,
    relrowsecurity, relforcerowsecurity, obj_description(oid, 'pg_class'),
    (select reloptions from pg_class where oid = c.reltoastrelid), array(
      select aclexplode(coalesce(relacl, acldefault(translate(relkind::text, 'Si', 'sr')::"char", relowner)))::text
      order by 1))::text from c
  union all select row(relname, attname, format_type(atttypid, atttypmod), attnotnull, attidentity,
    attgenerated, attcollation, attstorage, attcompression, attstattarget, attoptions, attacl,
    col_description(c.oid, attnum), (select pg_get_expr(adbin, adrelid) from pg_attrdef
      where adrelid = c.oid and adnum = attnum))::text
    from c join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped
  union all select row(pg_get_indexdef(indexrelid), indisclustered, indisreplident)::text
    from c join pg_index on indrelid = c.oid
  union all select row(conname, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'))::text
    from c join pg_constraint k on conrelid = c.oid
  union all select row(pg_get_triggerdef(g.oid), tgenabled, obj_description(g.oid, 'pg_trigger'))::text
    from pg_trigger g where not tgisinternal and tgrelid in (select oid from c)
  union all select row(pg_get_statisticsobjdef(oid), stxowner, obj_description(oid, 'pg_statistic_ext'))::text
    from pg_statistic_ext
  union all select p::text from pg_policies p
  union all select obj_description(oid, 'pg_policy') from pg_policy
  union all select (to_jsonb(s) - 'last_value')::text from pg_sequences s where schemaname = 'public'
  order by 1`;

Deno.test("all that defines the tables survives a rebuild, and a second one", async () => {
  const projector = totals({
    tables: ['"Odd ""Lines"""', "public.totals"],
    async apply(event, { tx }) {
      await tx`insert into "Odd ""Lines""" (stream) values (${event.stream})`;
      await add(tx, event);
    },
  });
  await using db = await setup({ ddl, live: projector });
  const catalog = async () => (await db.sql.unsafe(CATALOG).values()).flat();
  const [before, oid] = [await catalog(), await db.value("select 'totals'::regclass::oid")];
  unwrap(await db.rebuild(projector));
  assertEquals(await catalog(), before);
  unwrap(await db.rebuild(projector));
  assertEquals(await catalog(), before);
  assertEquals(await db.value(`select to_regclass('totals')::oid = ${oid}`), false);
  assertEquals(await db.value("select bool_and(touched) from totals"), true);
  assertEquals(await db.value("select nextval('line_ids')::int"), 110);
  assertEquals(await db.value("select nextval('numbers')::int"), 21);
});

Deno.test("a role that is no superuser rebuilds its own tables, and no others", async () => {
  await using db = await setup();
  await db.sql.unsafe(`grant create on database ${db.name} to ${owner};
    grant all on schema tidemark, public to ${owner};
    grant all on all tables in schema tidemark to ${owner}; grant all on totals to ${owner}`);
  const destination = projectionStore(db.connect({ connection: { role: owner } }));
  const rebuild = () => db.rebuild(totals({ factor: 2 }), { destination });
  assertMatch(unwrapErr(await rebuild(), "Configuration").message, /another role/);
  await db.sql.unsafe(`alter table totals owner to ${owner}`);
  unwrap(await rebuild());
  assertEquals(await db.sum(), 40);
});

Deno.test("what a swap cannot carry over is refused before any work", async () => {
  await using db = await setup({ more: "alter table totals add id serial" });
  const noKey = "alter table totals drop constraint k; drop table x";
  const cases = [
    ["create view x as table totals", "drop view x", /view x/],
    ["create materialized view x as table totals", "drop materialized view x", /view x/],
    ["create table x (s text references totals)", "drop table x", /x_s_fkey/],
    [
      `create table x (s text primary key);
       alter table totals add constraint k foreign key (stream) references x not valid`,
      noKey,
      /foreign key k/,
    ],
    ["create table x (t totals[])", "drop table x", /column t of table x/],
    ["create table x (n int default nextval('totals_id_seq'))", "drop table x", /table x/],
    ["create table x () inherits (totals)", "drop table x", /table x/],
    [
      "create table x (); alter table totals inherit x",
      "alter table totals no inherit x; drop table x",
      /inherited/,
    ],
    [
      "create function x() returns setof totals language sql as 'table totals'",
      "drop function x",
      /function x/,
    ],
    ["create rule x as on delete to totals do nothing", "drop rule x on totals", /rule x/],
    ["create publication x for table totals", "drop publication x", /publication/],
    ["create publication x for all tables", "drop publication x", /publication/],
    ["create table x (n int) partition by list (n)", "drop table x", /partitioned/, [
      "totals",
      "x",
    ]],
    ["create schema x create table totals ()", "drop schema x cascade", /shares its name/, [
      "totals",
      "x.totals",
    ]],
  ];
  for (const [make, undo, message, tables = ["totals"]] of cases) {
    await db.sql.unsafe(make);
    const refused = await db.rebuild(totals({ tables, apply: () => Promise.reject("ran") }));
    assertMatch(unwrapErr(refused, "Configuration").message, message);
    await db.sql.unsafe(undo);
  }
});

Deno.test("a change to the live table during a rebuild stops the swap", async () => {
  await using db = await setup();
  for (
    const [change, message] of [
      ["create index on totals (total)", /changed during/],
      ["alter table totals add note text", /changed during/],
      ["grant select (note) on totals to public", /changed during/],
      ["create view x as table totals", /view x/],
    ]
  ) {
    using pause = pauseAt(10);
    const running = db.rebuild(totals({ factor: 2, before: pause.before }));
    await pause.reached;
    await db.sql.unsafe(change);
    pause.open();
    assertMatch(unwrapErr(await running, "Configuration").message, message);
    assertEquals(await db.sum(), 20);
  }
  await db.sql`drop view x`;
  assertEquals(unwrap(await db.rebuild(totals({ factor: 2 }))).processed, 0);
  assertEquals(await db.sum(), 40);
});
