// Nothing here runs: it passes when `deno check` accepts it.
import { err, ok } from "neverthrow";
import * as v from "valibot";
import {
  foldProjector,
  type Projector,
  projector,
  type RunOptions,
  runProjection,
  statement,
  statementProjector,
} from "../../mod.ts";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends (<T>() => T extends B ? 1 : 2) ? true
  : false;

/** `exactly<T>()(value, true)` compiles only when the value's type is `T`, and not `any`. */
declare function exactly<Expected>(): <Actual>(value: Actual, same: Same<Actual, Expected>) => void;

const events = {
  placed: v.object({
    order: v.string(),
    cents: v.pipe(v.string(), v.transform((text) => BigInt(text))),
  }),
  shipped: { schema: v.object({ order: v.string(), carrier: v.string() }), upcast: () => ({}) },
};
const base = { name: "orders", selection: { id: "orders" }, events };

export const byApply = projector({
  ...base,
  lanes: { count: 2, id: "order", key: (event) => event.data.order },
  onError: ({ event }) => event.type === "shipped" && event.data.carrier ? "Skip" : "Fatal",
  async apply(event, { tx }) {
    exactly<"placed" | "shipped">()(event.type, true);
    if (event.type === "placed") exactly<bigint>()(event.data.cents, true);
    else exactly<string>()(event.data.carrier, true);
    // @ts-expect-error: there is no such type
    if (event.type === "plcaed") return;
    // @ts-expect-error: only one of the types has it
    event.data.carrier;
    // @ts-expect-error: the runner ends the transaction
    tx.rollback;
    await tx`select 1`;
  },
});

projector({ ...base, apply: (_, { tx }) => tx`select 1` });
projector({ ...base, apply: (_, { tx }) => tx.batch([tx`select 1`, tx`select 2`]) });
projector({ ...base, apply: (_, { tx }) => Promise.all([tx`select 1`, tx`select 2`]) });
projector({ ...base, apply: (event) => event.version > 1 ? err("late") : ok() });
// @ts-expect-error: queries in an array never run
projector({ ...base, apply: (_, { tx }) => [tx`select 1`, tx`select 2`] });
// @ts-expect-error: nor do they behind a promise
projector({ ...base, apply: (_, { tx }) => Promise.resolve([1, 2].map((n) => tx`select ${n}`)) });
// @ts-expect-error: there is no such decision
projector({ ...base, apply() {}, onError: () => "Ignore" });

export const byHand = projector({
  ...base,
  decode: (envelope) => ({ ...envelope, data: String(envelope.data) }),
  apply: (event) => exactly<string>()(event.data, true),
});

export const byStatements = statementProjector({
  ...base,
  statements(event) {
    // @ts-expect-error: there is no such type
    if (event.type === "shiped") return [];
    if (event.type === "shipped") return event.data.carrier ? ok([]) : err("no carrier");
    // @ts-expect-error: it belongs to the other type
    event.data.carrier;
    exactly<bigint>()(event.data.cents, true);
    return [statement`select ${event.data.cents}`];
  },
});

// @ts-expect-error: SQL is a statement, never a string
statementProjector({ ...base, statements: () => ["select 1"] });
// @ts-expect-error: it is pure
statementProjector({ ...base, statements: () => Promise.resolve([]) });

const state = v.object({
  status: v.picklist(["placed", "shipped"]),
  cents: v.bigint(),
  tries: v.optional(v.number(), 0),
});
const table = { ...base, table: "orders", keyColumn: "id" };

export const byFold = foldProjector({
  ...table,
  state,
  key: (event) => event.data.order,
  evolve(order, event, key) {
    exactly<string>()(key, true);
    exactly<"placed" | "shipped" | undefined>()(order?.status, true);
    if (order) exactly<number>()(order.tries, true);
    switch (event.type) {
      case "placed":
        return { status: "placed", cents: event.data.cents };
      case "shipped":
        return order && { ...order, status: "shipped" };
    }
  },
});

export const byFoldWithResults = foldProjector({
  ...table,
  state: v.object({ status: v.picklist(["placed", "shipped"]) }),
  key: (event) => event.type === "placed" ? [1, 2] : null,
  evolve(order, _, key) {
    exactly<boolean>()(key > 2, true);
    if (order === undefined) return err("unknown order");
    return order.status === "shipped" ? ok(null) : ok({ status: "shipped" });
  },
});

foldProjector({
  ...table,
  state: v.object({ status: v.picklist(["placed", "shipped"]) }),
  key: () => "all",
  evolve: () => ({ status: "placed" }),
});

foldProjector({
  ...table,
  state: v.object({
    level: v.picklist([1, 2]),
    open: v.literal(true),
    steps: v.array(v.object({ status: v.picklist(["placed", "shipped"]) })),
    tags: v.array(v.picklist(["new", "old"])),
    pair: v.tuple([v.string(), v.number()]),
    at: v.date(),
  }),
  key: () => "all",
  evolve: (order, event) => ({
    level: 1,
    open: true,
    steps: [...order?.steps ?? [], { status: "placed" }],
    tags: order ? [] : ["new"],
    pair: ["a", 1],
    at: event.recordedAt,
  }),
});

const keyed = { ...table, state, key: () => "all" };
// @ts-expect-error: there is no such status
foldProjector({ ...keyed, evolve: () => ({ status: "lost", cents: 0n }) });
// @ts-expect-error: cents is a bigint
foldProjector({ ...keyed, evolve: () => ({ status: "placed", cents: 0 }) });
// @ts-expect-error: cents is missing
foldProjector({ ...keyed, evolve: () => ({ status: "placed" }) });
// @ts-expect-error: there may be no row
foldProjector({ ...keyed, evolve: (order) => ({ status: order.status, cents: 0n }) });
// @ts-expect-error: it is pure
foldProjector({ ...keyed, evolve: () => Promise.resolve(null) });
// @ts-expect-error: there is no such type
foldProjector({ ...keyed, evolve: (_, event) => event.type === "lost" ? null : undefined });
// @ts-expect-error: only one of the types has it
foldProjector({ ...keyed, key: (event) => event.data.carrier, evolve: () => null });
// @ts-expect-error: a key is a string, a number or a bigint
foldProjector({ ...keyed, key: (event) => event.recordedAt, evolve: () => null });

export const all: Projector[] = [byApply, byHand, byStatements, byFold, byFoldWithResults];

declare const options: RunOptions;
runProjection(byApply, options);
runProjection(byStatements, options);
runProjection(byFold, options);
