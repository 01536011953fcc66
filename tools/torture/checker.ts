// Pure: from what the run left behind, to the promises that were broken.
import type { Tally } from "./models.ts";
import type { Receipt } from "./protocol.ts";

/** A broken promise. */
export interface Violation {
  readonly kind: "append" | "effect" | "order" | "action" | "delivery" | "worker";
  readonly message: string;
}

/** An event as plain SQL finds it. */
export interface Logged {
  readonly position: number;
  readonly id: string;
  readonly stream: string;
  readonly version: number;
  readonly append: string;
  readonly size: number;
  readonly amount: number;
}

/**
 * Checks the log, given in position order: versions count up without a gap, each append is whole,
 * and each receipt is true. An append with no receipt lost its writer, and may be there or not.
 */
export function* checkAppends(
  log: readonly Logged[],
  receipts: Iterable<Receipt>,
): Generator<Violation> {
  const broken = (message: string): Violation => ({ kind: "append", message });
  const versions = new Map<string, number>();
  for (const { stream, version, position } of log) {
    if (version !== (versions.get(stream) ?? 0) + 1) {
      yield broken(`Stream ${stream} has version ${version} out of turn, at position ${position}.`);
    }
    versions.set(stream, version);
  }
  const appends = Map.groupBy(log, ({ append }) => append);
  for (const [append, { length, 0: { size } }] of appends) {
    if (length !== size) yield broken(`Append ${append} had ${size} events; ${length} are stored.`);
  }
  for (const receipt of receipts) {
    const { append } = receipt;
    const stored = appends.get(append);
    if (receipt.kind === "Refused") {
      if (stored) yield broken(`Append ${append} failed or was rolled back, but is stored.`);
    } else if (stored === undefined) {
      yield broken(`Append ${append} was acknowledged, but is not stored.`);
    } else if (
      stored.map(({ id }) => id).join() !== receipt.ids.join() ||
      stored.at(-1)!.position !== receipt.position ||
      Object.entries(receipt.versions).some(([stream, version]) =>
        stored.findLast((event) => event.stream === stream)?.version !== version
      )
    ) yield broken(`Append ${append} is not stored as it was acknowledged.`);
  }
}

/** Checks that a model's rows show each of its events once, in stream order, and nothing else. */
export function* checkEffects(
  model: string,
  selected: readonly Logged[],
  tallies: ReadonlyMap<string, Tally>,
): Generator<Violation> {
  const streams = Map.groupBy(selected, ({ stream }) => stream);
  for (const stream of new Set([...streams.keys(), ...tallies.keys()])) {
    const events = streams.get(stream) ?? [];
    const expected = events.reduce((sum, { amount }) => sum + amount, 0);
    const { effects = 0, misplaced = 0, total = 0 } = tallies.get(stream) ?? {};
    if (effects === events.length && misplaced === 0 && total === expected) continue;
    yield {
      kind: misplaced > 0 ? "order" : "effect",
      message: `In ${model}, the ${events.length} events of stream ${stream} had ${effects} ` +
        `effects, ${misplaced} out of turn, and add up to ${total} of ${expected}.`,
    };
  }
}

/** Checks that after-commit actions ran at most once, and only for a model's own events. */
export function* checkActions(
  model: string,
  selected: readonly Logged[],
  journal: readonly number[],
): Generator<Violation> {
  const unused = new Set(selected.map(({ position }) => position));
  for (const position of journal) {
    if (unused.delete(position)) continue;
    yield { kind: "action", message: `In ${model}, position ${position} had an action too many.` };
  }
}

/** Checks that a subscription got each of its events, for the first time, in position order. */
export function* checkDeliveries(
  subscription: string,
  selected: readonly Logged[],
  journal: readonly number[],
): Generator<Violation> {
  const firsts = [...new Set(journal)];
  for (let index = 0; index < Math.max(firsts.length, selected.length); index++) {
    const [due, got] = [selected[index]?.position ?? "nothing", firsts[index] ?? "nothing"];
    if (due === got) continue;
    const message = `Subscription ${subscription} got ${got} where position ${due} was due.`;
    return yield { kind: "delivery", message };
  }
}
