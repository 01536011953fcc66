import { quote } from "../../core/describe.ts";
import { type Notice, notify, type Observer } from "../../core/observer.ts";

type Setback = Extract<Notice, { kind: "Retrying" | "Halted" }>;

/** A {@link Setback} without its consumer. */
export type Report = Omit<Extract<Setback, { kind: "Retrying" }>, "consumer"> | {
  readonly kind: "Halted";
  readonly error: Setback["error"];
};

/** Tells the observer. Without one, it prints a halt, and the first of a row of failures. */
export function report(
  observer: Observer | undefined,
  name: string,
  lane: number,
  what: Report,
): void {
  if (observer?.notify) notify(observer, { ...what, consumer: { kind: "projector", name, lane } });
  else if (what.kind === "Halted" || what.attempt === 1) {
    const state = what.kind === "Halted" ? "has halted" : "will try again";
    console.error(`tidemark: projector ${quote(name)} ${state}: ${what.error.message}`);
  }
}
