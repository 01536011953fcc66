import { rejects } from "node:assert";
import { statement } from "@tidemark/postgres";
import { deciderSpec, eventBuilder, projectorSpec } from "@tidemark/postgres/testing";
import { events } from "./events.ts";
import { balances, ledger } from "./read_models.ts";
import { transfer } from "./transfer.ts";

/** Every test here runs with no permission at all, whatever the command line grants. */
function test(name: string, fn: () => unknown): void {
  Deno.test(name, { permissions: "none" }, async () => void await fn());
}

const [from, to] = ["account-shop", "account-supplier"];
const shop = eventBuilder(events, { stream: from });
const supplier = eventBuilder(events, { stream: to });
const opened = [
  shop("opened", { owner: "Shop", cents: 100 }),
  supplier("opened", { owner: "Supplier", cents: 5 }),
];
const paid = (cents: number) => [
  shop("sent", { transfer: "t1", cents }),
  supplier("received", { transfer: "t1", cents }),
];
const bank = deciderSpec(transfer, { events }).given(...opened);
const payment = { id: "t1", from, to, cents: 60 };

test("these tests may not use the network", () =>
  rejects(async () => await Deno.listen({ hostname: "127.0.0.1", port: 0 }).close(), {
    name: "NotCapable",
  }));

test("a transfer takes from one account and gives to the other", () =>
  bank.when(payment, { streams: [from, to] }).thenEvents(...paid(60)));

test("an account can be emptied, and not overdrawn", () => {
  bank.when({ ...payment, cents: 100 }).thenEvents(...paid(100));
  bank.given(...paid(60)).when(payment).thenRefused({ reason: "InsufficientFunds", balance: 40 });
});

test("a transfer needs two open accounts and a whole positive amount", () => {
  const account = "account-other";
  bank.when({ ...payment, to: account }).thenRefused({ reason: "NoSuchAccount", account });
  bank.when({ ...payment, to: from }).thenRefused({ reason: "SameAccount" });
  for (const cents of [0, -5, 0.5, NaN]) {
    bank.when({ ...payment, cents }).thenRefused({ reason: "BadAmount" });
  }
});

test("balances follow a transfer", () =>
  projectorSpec(balances).given(...opened).when(...paid(60)).thenRows({
    [from]: { owner: "Shop", cents: 40n },
    [to]: { owner: "Supplier", cents: 65n },
  }));

test("money for an account that was never opened halts the balances", () =>
  projectorSpec(balances).when(...paid(60)).thenFails("Application", /never opened/));

test("the ledger gets two entries that cancel out", () =>
  projectorSpec(ledger).given(...opened).when(...paid(60)).thenStatements(
    statement`insert into ledger values (${3}, ${from}, ${"t1"}, ${-60})`,
    statement`insert into ledger values (${4}, ${to}, ${"t1"}, ${60})`,
  ));
