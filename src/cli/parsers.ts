import { InvalidArgumentError } from "commander";
import type { StartFrom } from "../core/subscription.ts";

const UNIT_SECONDS: Record<string, number> = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400 };

/** Parses a position, a version or a count. */
export function whole(text: string): number {
  if (/^\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new InvalidArgumentError("It must be a whole number, from 0.");
}

/** Collects a list of positions. */
export function wholes(text: string, earlier: number[] = []): number[] {
  return [...earlier, whole(text)];
}

/** Collects an option that is given more than once. */
export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

/** Parses a length of time into seconds, which is the unit of a bare number. */
export function seconds(text: string): number {
  const [, amount, unit = "s"] = text.match(/^(\d+(?:\.\d+)?)(ms|s|m|h|d)?$/) ?? [];
  if (amount !== undefined) return Number(amount) * UNIT_SECONDS[unit];
  throw new InvalidArgumentError("It must be a time, such as 30s, 5m or 1h.");
}

/** Parses the time between two looks. */
export function interval(text: string): number {
  const value = seconds(text);
  if (value >= 0.1 && value <= UNIT_SECONDS.d) return value;
  throw new InvalidArgumentError("It must be from 100ms to 1d.");
}

/** Parses where a subscription is to go on from. */
export function startFrom(text: string): StartFrom {
  if (text === "end") return text;
  if (text === "start") return 0;
  if (/^\d+$/.test(text)) return whole(text);
  throw new InvalidArgumentError('It must be a position, "start" or "end".');
}
