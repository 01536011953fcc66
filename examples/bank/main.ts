// Run it on a throwaway database with `deno task example examples/bank/main.ts`, or on your own
// with DATABASE_URL. It may be run again: no money moves twice.
import { deepStrictEqual } from "node:assert";
import process from "node:process";
import { eventStore, projectionStore, runCommand, runProjection } from "@tidemark/postgres";
import type { Result } from "neverthrow";
import postgres from "postgres";
import { events } from "./events.ts";
import { balances, ledger, tables } from "./read_models.ts";
import { type Transfer, transfer } from "./transfer.ts";

function must<Value>(result: Result<Value, { readonly message: string }>): Value {
  if (result.isErr()) throw new Error(result.error.message);
  return result.value;
}

const url = process.env.DATABASE_URL;
if (!url) throw new Error("Set DATABASE_URL, or run `deno task example examples/bank/main.ts`.");
const sql = postgres(url, { onnotice() {} });
const store = eventStore(sql, { events });
const destination = projectionStore(sql);

async function open(stream: string, owner: string, cents: number): Promise<void> {
  const opened = await store.append({
    stream,
    expect: 0,
    events: [{ type: "opened", data: { owner, cents } }],
  });
  // A conflict means that an earlier run opened it.
  if (opened.isErr() && opened.error.kind !== "VersionConflict") must(opened);
}

async function send(command: Transfer): Promise<string> {
  const sent = await runCommand(store, transfer, command, {
    streams: [command.from, command.to],
    idempotencyKey: command.id,
  });
  if (sent.isErr() && sent.error.kind === "CommandRefused") return sent.error.refusal.reason;
  must(sent);
  return "Sent";
}

try {
  must(await store.migrate());
  must(await destination.migrate());
  await sql.unsafe(tables);
  await open("account-shop", "Shop", 10_000);
  await open("account-supplier", "Supplier", 500);

  // Five payments race for money that covers three.
  const payments = [1, 2, 3, 4, 5].map((n) => (
    { id: `invoice-${n}`, from: "account-shop", to: "account-supplier", cents: 3000 }
  ));
  const outcomes = await Promise.all(payments.map(send));
  console.log("Payments:", outcomes.join(", "));
  deepStrictEqual(outcomes.filter((outcome) => outcome === "Sent").length, 3);
  // A repeated request gets its first answer.
  deepStrictEqual(await Promise.all(payments.map(send)), outcomes);

  for (const model of [balances, ledger]) {
    must(await runProjection(model, { source: store.source("primary"), destination }));
  }
  const rows = await sql`
    select owner, b.cents::int as balance, sum(l.cents)::int as ledger, count(*)::int as entries
    from balances b join ledger l using (account) group by account order by account`;
  console.table([...rows]);
  deepStrictEqual([...rows], [
    { owner: "Shop", balance: 1000, ledger: 1000, entries: 4 },
    { owner: "Supplier", balance: 9500, ledger: 9500, entries: 4 },
  ]);
} finally {
  await sql.end();
}
