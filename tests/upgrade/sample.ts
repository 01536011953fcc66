// The program whose database each fixture is a dump of. Later releases must go on running it.
import { ok } from "neverthrow";
import * as v from "valibot";
import {
  adoptTable,
  eventStore,
  projectionStore,
  projector,
  runCommand,
  terraskyeLayout,
} from "@tidemark/postgres";
import { unwrap } from "../support/mod.ts";

export const events = { added: v.object({ n: v.number(), note: v.optional(v.string()) }) };

export const ODD_TEXT = "nul \u0000, half \ud83d, whole \u{1f30a}";

export function sample(sql) {
  const store = eventStore(sql, { events });
  const adopted = adoptTable(sql, { schema: "adopted", layout: terraskyeLayout });
  const destination = projectionStore(sql);
  const decider = {
    initial: () => 0,
    evolve: (count) => count + 1,
    decide: (n) => ok([{ type: "added", data: { n } }]),
  };
  return {
    store,
    adopted,
    destination,
    native: { source: store.source("native"), destination },
    foreign: { source: adopted.source("foreign"), destination },
    command: () => runCommand(store, decider, 5, { streams: "c", idempotencyKey: "request-1" }),
    /** A projector into `effects`, in two lanes, that fails on one event. */
    recorder: (name, failsOn?) =>
      projector({
        name,
        selection: { id: "all" },
        events,
        lanes: { count: 2 },
        reset: (tx) => tx`delete from effects where projector = ${name}`,
        onError: () => "Skip",
        async apply({ data: { n } }, { tx, replaying }) {
          if (n === failsOn) throw new Error("not this one");
          await tx`insert into effects values (${name}, ${n}, ${replaying})`;
        },
      }),
    insertForeign: (n) =>
      sql`insert into events (event_id, stream_id, stream_position, event_type, payload, occurred_at)
          values (gen_random_uuid(), 'f', ${n}, 'added', ${
        new TextEncoder().encode(`{"n":${n}}`)
      }, now())`,
    async migrate() {
      for (const part of [store, adopted, destination]) unwrap(await part.migrate());
    },
  };
}

/** The application's own tables. */
export function createTables(sql) {
  return sql.unsafe(`
    create table effects (projector text not null, n int not null, replaying boolean not null);
    create table events (
      id bigserial primary key, event_id uuid, stream_id varchar, stream_position bigint,
      event_type varchar, payload bytea, metadata bytea, occurred_at timestamptz)`);
}
