import { err, type Result } from "neverthrow";
import type { Delivery } from "./batch.ts";
import { asResult } from "./outcome.ts";
import type { StatementProjector } from "./projector.ts";
import type { Statement } from "./statement.ts";

/** Asks a statement projector for an event's SQL. A throw, an `Err` or a non-statement fails. */
export function statementsOf(
  projector: StatementProjector,
  { event, replaying }: Pick<Delivery, "event" | "replaying">,
): Result<readonly Statement[], unknown> {
  try {
    const made = asResult(projector.statements(event, { replaying }));
    if (made.isErr() || Array.isArray(made.value) && made.value.every(isStatement)) return made;
    return err(new TypeError("statements must return an array of statement`…` values"));
  } catch (cause) {
    return err(cause);
  }
}

function isStatement(value: Statement | undefined): boolean {
  return typeof value?.text === "string" && Array.isArray(value.values);
}
