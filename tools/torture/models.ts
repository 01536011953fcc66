// What the torture run stores, and what it builds from that. Workers in both runtimes load this.
import * as v from "valibot";
import { foldProjector, projector, statement, statementProjector } from "@tidemark/postgres";
import type { Projector } from "@tidemark/postgres";

/** Each event names its append and that append's size, so that half an append shows. */
export const events = {
  paid: v.object({ append: v.string(), size: v.number(), amount: v.number() }),
};

/** A projector, and the table of the same name that it keeps. */
export interface Model {
  readonly name: string;
  readonly kind: Projector["kind"];
  readonly leadership: "session" | "lease";
  readonly lanes: number;
  /** Stream names start with four binary digits, so each digit here halves the selection. */
  readonly prefix: string;
  readonly rebuilt: boolean;
}

// A rebuild mends whatever went wrong before it, so each kind also has a model that never gets one.
export const models: readonly Model[] = ([
  ["apply", "session", 1, "000", false],
  ["statements", "lease", 2, "1", false],
  ["fold", "session", 2, "", false],
  ["apply", "lease", 2, "0100", true],
  ["statements", "session", 3, "011", true],
  ["fold", "lease", 1, "1", true],
] as const).map(([kind, leadership, lanes, prefix, rebuilt]) => (
  { name: `${kind}_${leadership}`, kind, leadership, lanes, prefix, rebuilt }
));

/** The subscriptions, each with the prefix of its streams. */
export const subscriptions: Readonly<Record<string, string>> = { everything: "", half: "0" };

/**
 * A stream's row. The nth effect on it is misplaced unless it is of version n, so with the right
 * number of effects and none misplaced, each event took effect once and in order.
 */
export interface Tally {
  readonly effects: number;
  readonly misplaced: number;
  readonly total: number;
}

/** Creates a model's table. */
export function tableSql({ name }: Model): string {
  return `create table ${name} (
    stream text primary key, effects int not null, misplaced int not null, total int not null
  ) with (fillfactor = 30)`;
}

/** A model's projector. `acted` is the after-commit action of those that can have one. */
export function projectorOf(model: Model, acted: (position: number) => void): Projector {
  const { name, kind, lanes, prefix } = model;
  const common = {
    name,
    events,
    selection: { id: name, ...(prefix && { streams: { prefix } }) },
    tables: [name],
    ...(lanes > 1 && { lanes: { count: lanes } }),
  };
  const upsert = [
    `insert into ${name} as t select stream, 1, (version <> 1)::int, amount from (values (`,
    "::text, ",
    "::int, ",
    `::int)) e (stream, version, amount)
     on conflict (stream) do update set effects = t.effects + 1, total = t.total + excluded.total,
       misplaced = t.misplaced + (t.effects + 1 <> `,
    "::int)::int",
  ];
  const template = Object.assign(upsert, { raw: upsert });
  switch (kind) {
    case "apply":
      return projector({
        ...common,
        async apply({ stream, version, position, data }, { tx, afterCommit }) {
          await tx(template, stream, version, data.amount, version);
          afterCommit(() => acted(position));
        },
      });
    case "statements":
      return statementProjector({
        ...common,
        statements: ({ stream, version, data }) => [
          statement(template, stream, version, data.amount, version),
        ],
      });
    case "fold":
      return foldProjector({
        ...common,
        table: name,
        keyColumn: "stream",
        state: v.object({ effects: v.number(), misplaced: v.number(), total: v.number() }),
        key: ({ stream }) => stream,
        evolve: (tally = { effects: 0, misplaced: 0, total: 0 }, { version, data }) => ({
          effects: tally.effects + 1,
          misplaced: tally.misplaced + Number(version !== tally.effects + 1),
          total: tally.total + data.amount,
        }),
      });
  }
}
