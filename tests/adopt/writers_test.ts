import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { adoptTable } from "@tidemark/postgres";
import { hasLocalServers, startServer } from "../../tools/faults/mod.ts";
import { until, unwrap, unwrapErr } from "../support/mod.ts";
import { adopted, all, names, setup } from "./setup.ts";
import { eventcore, named, series, terraskye } from "./tables.ts";

Deno.test("readers wait for an insert that commits late, and pass one that rolls back", async () => {
  await using t = await adopted("a1");
  const [late, undone] = [await t.open(), await t.open()];
  await t.add("b1", late);
  await t.add("c1", undone);
  await t.add("a2");
  assertEquals(await t.log(), "a1");
  await late`commit`;
  assertEquals(await t.log(), "a1 b1");
  await undone`rollback`;
  assertEquals(await t.log(), "a1 b1 a2");
});

Deno.test("versions ascend, in whatever order one transaction inserts them", async () => {
  await using t = await adopted();
  await t.add("a3 b1 a1 a2 c1");
  const copy = await t.sql`copy events (stream_id, stream_position, event_type, payload) from stdin`
    .writable();
  await new Promise((done) => copy.end("d\t2\tadded\t{}\nd\t1\tadded\t{}\n", done));
  await until(async () => await t.log() === "b1 a1 a2 a3 c1 d1 d2");
  for (
    const [stream, setting] of [
      ["e", "select"],
      ["f", "set constraints all immediate"],
      ["g", "set local session_replication_role = replica"],
    ]
  ) {
    await t.sql.begin(async (tx) => {
      await tx.unsafe(setting);
      await t.add(`${stream}4 ${stream}3`, tx);
      await tx.savepoint((tx) => t.add(`${stream}2`, tx));
      await t.add(`${stream}1`, tx);
    });
    const events = await all(t.store, { streams: { prefix: stream } });
    assertEquals(events.map(({ version }) => version), [1, 2, 3, 4], setting);
  }
});

Deno.test("an older transaction's version 2 comes after a newer one's version 1", async () => {
  await using t = await adopted("", eventcore);
  const older = await t.open();
  await t.add("b0", older);
  await t.add("a0");
  await t.add("a0", older);
  await older`commit`;
  assertEquals(await t.log(), "b1 a1 a2");
});

Deno.test("stricter writers do not fail each other", async () => {
  await using t = await adopted("a1");
  for (const [stream, level] of [["r", "repeatable read"], ["s", "serializable"]]) {
    const writers = [
      await t.open(`isolation level ${level}`),
      await t.open(`isolation level ${level}`),
    ];
    for (const version of [1, 3, 5]) {
      for (const [index, tx] of writers.entries()) await t.add(stream + (version + index), tx);
    }
    for (const tx of writers) await tx`commit`;
  }
  assertEquals(await t.log(), "a1 r1 r2 r3 r4 r5 r6 s1 s2 s3 s4 s5 s6");
});

Deno.test("a role that may only insert keeps working, under row security too", async () => {
  await using t = await adopted("a1");
  const role = t.db.name;
  await t.sql.begin(async (tx) => {
    await tx.unsafe(`create role ${role}; grant insert on events to ${role};
      grant usage on sequence events_id_seq to ${role};
      alter table events enable row level security;
      create policy inserts on events for insert with check (true);
      set local role ${role}; set local search_path = ''`);
    await tx.unsafe(terraskye.insert(named("a2")).replace("events", "public.events"));
  });
  assertEquals(await t.log(), "a1 a2");
});

Deno.test("an owner who is no superuser can adopt, unless row security hides rows", async () => {
  await using t = await setup();
  await t.add("a1");
  const role = t.db.name;
  await t.sql.unsafe(`create role ${role}; grant create on database ${t.db.name} to ${role};
    alter table events owner to ${role}, enable row level security, force row level security`);
  const store = adoptTable(t.db.connect({ connection: { role } }), terraskye);
  assertStringIncludes(unwrapErr(await store.migrate(), "Configuration").message, "row security");
  await t.sql`alter table events no force row level security`;
  unwrap(await store.migrate());
  await t.add("a2");
  assertEquals(names(await all(store)), "a1 a2");
  unwrap(await store.remove());
});

Deno.test("a writer can prepare its transaction, which holds readers until it commits", async () => {
  await using t = await adopted();
  const tx = await t.open();
  await t.add("a1", tx);
  await tx.unsafe(`prepare transaction '${t.db.name}'`);
  await t.add("b1");
  assertEquals(await t.log(), "");
  await tx.unsafe(`commit prepared '${t.db.name}'`);
  assertEquals(await t.log(), "a1 b1");
});

Deno.test("an insert notifies, unless tidemark.notify is off", async () => {
  await using t = await adopted();
  const heard = [];
  await t.sql.listen("tidemark", (payload) => heard.push(payload));
  await t.add("a1", t.db.connect({ connection: { "tidemark.notify": "off" } }));
  await t.sql.notify("tidemark", "marker");
  await t.add("a2");
  await until(() => heard.length >= 2);
  assertEquals(heard, ["marker", "tidemark"]);
});

Deno.test("20,000 single inserts in one transaction are numbered under one lock", async () => {
  await using t = await adopted();
  const tx = await t.open();
  await tx.unsafe(`do $$ begin for i in 1..20000 loop
    ${terraskye.insert("select 'a', i, 'added', '{}'")}; end loop; end $$`);
  const locks =
    await tx`select from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()`;
  await tx`commit`;
  const { events } = unwrap(await t.store.readStream("a"));
  assertEquals([locks.length, events.length], [1, 20_000]);
  assert(events.every(({ position }, index) => position === index + 1));
});

Deno.test("an insert that meets a conflict adds no event", async () => {
  await using t = await adopted("a1", eventcore);
  await t.sql.unsafe(`${eventcore.insert(named("a1"))} on conflict do nothing`);
  await t.sql.unsafe(`${eventcore.insert(named("a1 a2"))} on conflict do nothing`);
  assertEquals(await t.log(), "a1 a2");
});

Deno.test("a payload that is not JSON is a Decode error for its readers alone", async () => {
  await using t = await adopted();
  const bytes = (text: string) => new TextEncoder().encode(text);
  const rows = [
    ["good", bytes('{"n":"é\\n"}'), bytes('{"by":"ü"}')],
    ["binary", new Uint8Array([0xff, 0xfe]), null],
    ["zero", new Uint8Array([0x31, 0]), null],
    ["prose", bytes("hello"), null],
    ["absent", null, null],
    ["metadata", bytes("{}"), new Uint8Array([0xff])],
    ["good", bytes('\ufeff{"n":2}'), bytes("")],
  ];
  for (const [type, payload, metadata] of rows) {
    await t.sql`insert into events (stream_id, stream_position, event_type, payload, metadata)
      values (${type}, 1, ${type}, ${payload}, ${metadata})`;
  }
  const good = await all(t.store, { types: ["good"] });
  assertEquals(good.map(({ data, metadata }) => [data, metadata]), [
    [{ n: "é\n" }, { by: "ü" }],
    [{ n: 2 }, {}],
  ]);
  for (const [type] of rows.slice(1, -1)) {
    assertEquals(unwrapErr(await t.store.readAll({ types: [type] }), "Decode").event.type, type);
  }
});

Deno.test("nulls, repeated versions, version 0 and a huge stream name are all delivered", async () => {
  await using t = await setup();
  const odd = () =>
    t.sql.unsafe(terraskye.insert(`values (null, null, null, '1'),
      ((select string_agg(md5(i::text), '') from generate_series(1, 500) i), 9223372036854775807,
        'added', '2')`));
  await odd();
  await t.add("a0 a1 a2 a2");
  await t.migrate();
  await t.add("a2 a3");
  await odd();
  const events = await all(t.store);
  assertEquals([events.length, events[0].stream, events[0].type], [10, "", ""]);
  const read = async (options?) => names(unwrap(await t.store.readStream("a", options)).events);
  assertEquals(await read(), "a0 a1 a2 a2 a2 a3");
  assertEquals(await read({ direction: "backwards" }), "a3 a2 a2 a2 a1 a0");
  assertEquals(await read({ from: 2, limit: 1 }), "a2 a2 a2");
});

Deno.test("rows that arrive by logical replication are numbered once", {
  ignore: !hasLocalServers,
}, async () => {
  await using server = await startServer();
  await using origin = await setup(terraskye, { server });
  await using t = await adopted("", terraskye, { server });
  await origin.add("a2 a1");
  await origin.sql`create publication everything for table events`;
  await origin.sql`select pg_create_logical_replication_slot('copy', 'pgoutput')`;
  await t.sql.unsafe(`create subscription copy connection '${origin.db.url}'
    publication everything with (create_slot = false)`);
  await until(async () => await t.log() === "a1 a2");
  await origin.add("a4 a3 b1");
  await origin.sql`delete from events where stream_id = 'b'`;
  await until(() => t.sql`select from tidemark.numbered where deleted`);
  assertEquals(names(await all(t.store, { streams: { prefix: "a" } })), "a1 a2 a3 a4");
});

Deno.test("a page is bounded by the size of payloads, however well they compress", async () => {
  await using t = await adopted("", eventcore);
  await t.sql.unsafe(eventcore.insert(
    `select 'a', i, 'added', to_json(repeat('x', 750000)) from generate_series(1, 5) i`,
  ));
  assertEquals(unwrap(await t.store.readAll()).events.length, 3);
  assertEquals(unwrap(await t.store.readStream("a")).events.length, 5);
});

Deno.test("a selection is followed through more rows than one page looks at", async () => {
  await using t = await adopted("a1");
  await t.sql.unsafe(terraskye.insert(series(20_100, 10)));
  await t.add("b1");
  assertEquals(names(await all(t.store, { streams: { pattern: "?" } })), "a1 b1");
});
