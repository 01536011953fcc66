// Type-checked by bank_example_test.ts, and never called.
import { deciderSpec, eventBuilder, handlerSpec, projectorSpec } from "../../src/testing/mod.ts";
import { events } from "../../examples/bank/events.ts";
import { balances, ledger } from "../../examples/bank/read_models.ts";
import { transfer } from "../../examples/bank/transfer.ts";
import { projector } from "../../mod.ts";

export function mistakes(): void {
  const event = eventBuilder(events);
  // @ts-expect-error: a misspelt type
  event("snet", { transfer: "t", cents: 1 });
  // @ts-expect-error: another type's payload
  event("sent", { owner: "Shop", cents: 1 });
  // @ts-expect-error: the column is a bigint
  projectorSpec(balances).when().thenRows({ a: { owner: "Shop", cents: 1 } });
  // @ts-expect-error: only a fold has rows
  projectorSpec(ledger).when().thenRows({ a: {} });
  // @ts-expect-error: no such error
  projectorSpec(ledger).when().thenFails("Fatal");
  projectorSpec(projector({ name: "p", selection: { id: "s" }, events, apply() {} }));

  const bank = deciderSpec(transfer, { events });
  // @ts-expect-error: half a command
  bank.when({ id: "t" });
  const decision = bank.when({ id: "t", from: "a", to: "b", cents: 1 });
  // @ts-expect-error: no such refusal
  decision.thenRefused({ reason: "Closed" });
  // @ts-expect-error: a wrong payload
  decision.thenEvents({ type: "sent", data: { cents: 1 } });

  handlerSpec(({ data }) => data.owner.length, { events, types: ["opened"] });
  // @ts-expect-error: only one of the types has an owner
  handlerSpec(({ data }) => data.owner.length, { events });
}
