import { assertEquals, assertStringIncludes } from "@std/assert";
import * as v from "valibot";
import { eventStore, projectionStore, resetProjection, runProjection } from "@tidemark/postgres";
import { testDatabase, unwrap, unwrapErr } from "../support/mod.ts";
import { added, events, recorder, setup } from "./setup.ts";

Deno.test("another source id, store, selection id or revision is refused", async () => {
  await using t = await setup();
  await t.add([1]);
  unwrap(await runProjection(recorder(), t.run));
  await t.add([2]);
  const other = eventStore(t.sql, { schema: "other" });
  unwrap(await other.migrate());
  unwrap(await other.append(added([7, 8, 9])));
  for (const source of [t.store.source("renamed"), other.source("primary")]) {
    unwrapErr(await runProjection(recorder(), { ...t.run, source }), "SourceIdentityMismatch");
  }
  const reselected = await runProjection(recorder({ selection: { id: "new" } }), t.run);
  assertStringIncludes(
    unwrapErr(reselected, "SelectionIdentityMismatch").message,
    '"all", not "new"',
  );
  unwrapErr(await runProjection(recorder({ revision: 2 }), t.run), "DefinitionMismatch");
  assertEquals(await t.effects(), [1]);
});

Deno.test("a changed filter is accepted only if it would have taken the same events", async () => {
  await using t = await setup();
  await t.add([1], "a-1");
  await t.add([2], "b-1");
  const select = (streams, more = {}) =>
    runProjection(
      recorder({ selection: { id: "a", streams }, events: { ...events, ...more } }),
      t.run,
    );
  unwrap(await select({ prefix: "a-" }));
  unwrapErr(await select(undefined), "SelectionIdentityMismatch");
  unwrapErr(await select({ prefix: "c-" }), "SelectionIdentityMismatch");

  const fresh = { stream: "a-1", expect: "any", events: [{ type: "fresh", data: { n: 3 } }] };
  unwrap(await t.store.append(fresh));
  unwrap(await select({ pattern: "a-[0-9]" }, { fresh: v.object({ n: v.number() }) }));
  assertEquals(await t.effects(), [1, 3]);
  unwrapErr(await select({ prefix: "a-" }), "SelectionIdentityMismatch");
});

Deno.test("a reset under the stored ids moves a projector to another source", async () => {
  await using t = await setup();
  await using far = await testDatabase();
  const other = eventStore(far.sql);
  unwrap(await other.migrate());
  unwrap(await other.append(added([7, 8])));
  await t.add([1, 2, 3]);
  unwrap(await runProjection(recorder(), t.run));
  const moved = { ...t.run, source: other.source("far") };
  unwrapErr(await resetProjection(recorder(), moved), "SourceIdentityMismatch");
  assertEquals(await t.effects(), [1, 2, 3]);
  unwrap(await resetProjection(recorder(), { ...t.run, source: other.source("primary") }));
  unwrap(await runProjection(recorder(), moved));
  assertEquals(await t.effects(), [7, 8]);
});

Deno.test("one projector name in two oddly named schemas stays apart", async () => {
  await using t = await setup();
  await t.add([1]);
  const sql = t.db.connect({ connection: { search_path: "" } });
  const apply = (event, { tx }) => tx`insert into public.effects (n) values (${event.data.n})`;
  for (const schema of ["Read-Models", `it's "odd"`]) {
    const destination = projectionStore(sql, { schema });
    unwrap(await destination.migrate());
    unwrap(await runProjection(recorder({ apply }), { ...t.run, destination }));
  }
  assertEquals(await t.effects(), [1, 1]);
});

Deno.test("a bad definition or option is named, before anything is written", async () => {
  await using t = await setup();
  const cases = [
    [{ name: "" }, {}, "name"],
    [{ events: {} }, {}, "events"],
    [{ events: { added: v.objectAsync({}) } }, {}, "synchronous"],
    [{ selection: { id: "x", streams: { pattern: "[a" } } }, {}, "never closed"],
    [{ apply: undefined }, {}, "apply"],
    [{ lanes: { count: 0 } }, {}, "lanes.count"],
    [{ selection: { id: "x", stream: { prefix: "a" } } }, {}, "stream"],
    [{ revison: 2 }, {}, "revison"],
    [{}, { mode: "live" }, "mode"],
    [{}, { retry: { maxAttempts: 0 } }, "retry.maxAttempts"],
    [{}, { source: t.store }, "source"],
    [{}, { destination: t.sql }, "destination"],
  ];
  for (const [definition, options, named] of cases) {
    const result = await runProjection(recorder(definition), { ...t.run, ...options });
    assertStringIncludes(unwrapErr(result, "Configuration").message, named);
  }
  assertEquals((await t.sql`select from tidemark.leaders`).length, 0);
});

Deno.test("a destination says when to migrate, and refuses a newer schema", async () => {
  await using t = await setup();
  const bare = { ...t.run, destination: projectionStore(t.sql, { schema: "bare" }) };
  assertStringIncludes(
    unwrapErr(await runProjection(recorder(), bare), "NotMigrated").message,
    "migrate()",
  );
  await t.sql`insert into tidemark.destination_migrations (version) values (999)`;
  const destination = projectionStore(t.sql);
  unwrapErr(await runProjection(recorder(), { ...t.run, destination }), "SchemaTooNew");
  unwrapErr(await destination.migrate(), "SchemaTooNew");
});
