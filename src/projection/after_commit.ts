import { describeCause, quote } from "../core/describe.ts";
import type { AfterCommitFailed } from "../core/errors.ts";
import { callUser } from "../postgres/call_user.ts";

/** Runs a commit's actions in order, all of them whatever fails, and gives the first failure. */
export async function runAfterCommit(
  name: string,
  position: number,
  actions: readonly (() => unknown)[],
): Promise<AfterCommitFailed | undefined> {
  const causes: unknown[] = [];
  for (const action of actions) (await callUser(action)).orTee((cause) => causes.push(cause));
  if (causes.length === 0) return undefined;
  return {
    kind: "AfterCommitFailed",
    message: `Projector ${quote(name)} committed through position ${position}, and then ` +
      `${causes.length} of its ${actions.length} after-commit actions failed ` +
      `(${describeCause(causes[0])}). They will not run again; work that must happen belongs on ` +
      "the bus.",
    position,
    cause: causes[0],
  };
}
