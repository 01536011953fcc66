import { type Codec, refuse, storableText } from "./fold_codec.ts";
import { exactNumber } from "./fold_numbers.ts";

/** Well inside what the server's stack takes, and it ends a cycle too. */
const MAX_DEPTH = 500;

const LONG_NUMBER = /[\d.]{16}|\d[eE]/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d[\d.eE+-]*)/gs;

const utf8 = new TextEncoder();

/** For `json`, or for `jsonb` when `binary`, whose objects are read back in its own key order. */
export function jsonCodec(binary: boolean): Codec {
  const string = (text: string): string => JSON.stringify(binary ? storableText(text) : text);
  function print(value: unknown, depth: number): string {
    if (depth > MAX_DEPTH) refuse(`is nested more than ${MAX_DEPTH} deep`);
    if (typeof value === "string") return string(value);
    if (value === null || typeof value === "boolean" || Number.isFinite(value)) return `${value}`;
    if (Array.isArray(value)) return `[${Array.from(value, (item) => print(item, depth + 1))}]`;
    if (!isPlain(value)) refuse("holds something that JSON cannot, such as a Date, bigint or NaN");
    const keys = Object.keys(value).filter((key) => value[key] !== undefined);
    if (binary) keys.sort(jsonbOrder);
    return `{${keys.map((key) => `${string(key)}:${print(value[key], depth + 1)}`)}}`;
  }
  return {
    encode: (value) => print(value, 0),
    decode(text) {
      if (LONG_NUMBER.test(text)) {
        for (const [, number] of text.matchAll(STRING_OR_NUMBER)) {
          if (number !== undefined) exactNumber(number.toLowerCase());
        }
      }
      return JSON.parse(text);
    },
  };
}

function isPlain(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" &&
    [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

// Shorter keys first, then by their bytes.
function jsonbOrder(left: string, right: string): number {
  if (!/[^ -~]/.test(left + right)) return left.length - right.length || (left < right ? -1 : 1);
  const [a, b] = [utf8.encode(left), utf8.encode(right)];
  const differs = a.findIndex((byte, at) => byte !== b[at]);
  return a.length - b.length || a[differs] - b[differs];
}
