import { err, ok, type Result, safeTry } from "neverthrow";
import { type EventBus, eventBus } from "../../bus/event_bus.ts";
import { subscriptionNotFound } from "../../core/bus_errors.ts";
import { quote } from "../../core/describe.ts";
import type { StartFrom } from "../../core/subscription.ts";
import { readStatus } from "../../operations/read_status.ts";
import { confirm, type ConfirmOptions } from "../confirm.ts";
import { jsonLine } from "../event_line.ts";
import type { Failure, Running } from "../failure.ts";
import type { Session } from "../session.ts";
import { subscriptionLines } from "../status_lines.ts";
import { print, tell } from "../terminal.ts";

/** Prints each subscription's position, lag and failure. */
export function list(session: Session, options: { readonly json?: boolean }): Running {
  return safeTry(async function* () {
    const { subscriptions } = yield* await readStatus({ store: yield* await session.store() });
    await print(options.json ? subscriptions.map(jsonLine) : subscriptionLines(subscriptions));
    return ok();
  });
}

/** Makes a subscription go on from just after another position. */
export function move(
  session: Session,
  name: string,
  to: StartFrom,
  options: ConfirmOptions,
): Running {
  const effect = (from: number): string =>
    `This moves subscription ${quote(name)} from position ${from} to ` +
    (to === "end" ? "the end" : to) +
    (to === "end" || to > from
      ? ": the events in between will never be delivered to it."
      : `: the events after position ${to} will be delivered to it again.`);
  return change(session, name, effect, options, async (bus) =>
    (await bus.move(name, to))
      .map(({ position }) => `Moved subscription ${quote(name)} to position ${position}.`));
}

/** Deletes a subscription. */
export function remove(
  session: Session,
  name: string,
  options: ConfirmOptions,
): Running {
  const effect = (from: number): string =>
    `This deletes subscription ${quote(name)} and its position, ${from}, and stops its ` +
    "subscribers. The next to subscribe under that name starts afresh.";
  return change(session, name, effect, options, async (bus) =>
    (await bus.remove(name))
      .map(({ position }) => `Removed subscription ${quote(name)}, at position ${position}.`));
}

function change(
  session: Session,
  name: string,
  effect: (position: number) => string,
  options: ConfirmOptions,
  perform: (bus: EventBus) => Promise<Result<string, Failure>>,
): Running {
  return safeTry(async function* () {
    const bus = eventBus(yield* await session.store());
    session.atEnd(bus.close);
    const found = (yield* await bus.list()).find((each) => each.name === name);
    if (found === undefined) return err(subscriptionNotFound(name));
    yield* await confirm([effect(found.position)], options);
    await tell(yield* await perform(bus));
    return ok();
  });
}
