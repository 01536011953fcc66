import { foldProjector, statement, statementProjector } from "@tidemark/postgres";
import * as v from "valibot";
import { events } from "./events.ts";

export const tables = `
  create table if not exists balances (
    account text primary key,
    owner text not null,
    cents bigint not null check (cents >= 0)
  );
  create table if not exists ledger (
    position bigint primary key,
    account text not null,
    transfer text,
    cents bigint not null
  )`;

const selection = { id: "accounts-v1", streams: { prefix: "account-" } };

/** One row for each account. */
export const balances = foldProjector({
  name: "balances-v1",
  selection,
  events,
  table: "balances",
  keyColumn: "account",
  state: v.object({ owner: v.string(), cents: v.bigint() }),
  key: ({ stream }) => stream,
  evolve(account, { type, data }) {
    const cents = BigInt(data.cents);
    if (type === "opened") return { owner: data.owner, cents };
    if (account === undefined) throw new Error("The account was never opened");
    return { ...account, cents: account.cents + (type === "sent" ? -cents : cents) };
  },
});

/** One row for each movement of money. */
export const ledger = statementProjector({
  name: "ledger-v1",
  selection,
  events,
  tables: ["ledger"],
  statements({ position, stream, type, data }) {
    const transfer = type === "opened" ? null : data.transfer;
    const cents = type === "sent" ? -data.cents : data.cents;
    return [statement`insert into ledger values (${position}, ${stream}, ${transfer}, ${cents})`];
  },
});
