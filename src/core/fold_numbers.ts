import { type Codec, refuse } from "./fold_codec.ts";

/** The sorts of value that can stand for an exact number. */
export type NumberSort = "number" | "bigint" | "string";

/** The most digits that `numeric` has before and after the point. */
const MAX_WHOLE_DIGITS = 131_072;
const MAX_SCALE = 16_383;

const DECIMAL = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,4}))?$/i;

/** For `smallint`, `integer` or `bigint`. */
export function integerCodec(bits: number, sort: NumberSort): Codec {
  const limit = 2 ** (bits - 1);
  const exact = numericCodec(sort, { precision: 19, scale: 0 });
  return {
    encode(value) {
      const ordinary = sort === "number" && Number.isSafeInteger(value);
      const text = ordinary ? `${value}` : exact.encode(value);
      const integer = ordinary ? value as number : BigInt(text);
      return integer >= -limit && integer < limit ? text : refuse("is out of range");
    },
    decode: exact.decode,
  };
}

/** For `numeric`. A string is read back with as many decimals as the column has. */
export function numericCodec(
  sort: NumberSort,
  limits?: { readonly precision: number; readonly scale: number },
): Codec {
  return {
    encode(value) {
      // deno-lint-ignore valid-typeof
      if (typeof value !== sort) refuse(`is not a ${sort}`);
      const { sign, whole, fraction } = digitsOf(`${sort === "number" ? safe(value) : value}`);
      const scale = limits?.scale ?? Math.min(fraction.length, MAX_SCALE);
      const dropped = scale < 0 ? whole.slice(scale) + fraction : fraction.slice(scale);
      if (/[1-9]/.test(dropped)) refuse("would be rounded");
      const kept = scale > 0 ? fraction.slice(0, scale).padEnd(scale, "0") : "";
      const size = (whole + kept).replace(/^0+/, "").length + Math.min(scale, 0);
      if (limits ? size > limits.precision : whole.length > MAX_WHOLE_DIGITS) {
        refuse("is out of range");
      }
      return `${sign}${whole || "0"}${kept && "."}${kept}`;
    },
    decode(text) {
      if (sort === "string") return text;
      if (sort === "number") return safe(exactNumber(text));
      const whole = /^(-?\d+)(\.0*)?$/.exec(text);
      return whole ? BigInt(whole[1]) : refuse("is not a whole number");
    },
  };
}

/** For `double precision`. */
export const doubleCodec: Codec = {
  encode: (value) =>
    typeof value !== "number"
      ? refuse("is not a number")
      : Object.is(value, -0)
      ? "-0"
      : `${value}`,
  decode: Number,
};

/** For `real`, travelling as a double. It takes the numbers that it prints, such as 0.1. */
export const realCodec: Codec = {
  encode(value) {
    const text = doubleCodec.encode(typeof value === "number" ? Math.fround(value) : value);
    return Object.is(realCodec.decode(text), value) ? text : refuse("would be rounded");
  },
  decode(text) {
    const real = Number(text);
    for (let digits = 1; digits <= 9 && real !== 0; digits++) {
      const short = Number(real.toPrecision(digits));
      if (Math.fround(short) === real) return short;
    }
    return real;
  },
};

/** Reads a decimal as the number that prints the same. */
export function exactNumber(text: string): number {
  const number = Number(text);
  // Up to 15 digits always survive.
  if (text.length <= 15 && !text.includes("e") && Number.isFinite(number)) return number;
  return Number.isFinite(number) && shortestDecimal(`${number}`) === shortestDecimal(text)
    ? number
    : refuse("has digits that a JavaScript number would lose");
}

/** The one spelling that all equal decimals share. */
export function shortestDecimal(text: string): string {
  const { sign, whole, fraction } = digitsOf(text);
  let end = fraction.length;
  while (fraction[end - 1] === "0") end--;
  return `${sign}${whole || "0"}${end > 0 ? "." : ""}${fraction.slice(0, end)}`;
}

// Past 2^53, arithmetic on a number has already rounded.
function safe(value: unknown): number {
  return Math.abs(value as number) <= Number.MAX_SAFE_INTEGER
    ? value as number
    : refuse("is not a number within ±(2^53 − 1); keep larger ones as bigints or strings");
}

function digitsOf(text: string): { sign: string; whole: string; fraction: string } {
  const match = text.length <= MAX_WHOLE_DIGITS + MAX_SCALE + 2 && DECIMAL.exec(text);
  const [, sign, before, after = "", exponent = 0] = match || refuse("is not a decimal number");
  const point = before.length + Number(exponent);
  const digits = "0".repeat(Math.max(-point, 0)) + (before + after).padEnd(point, "0");
  return {
    sign: sign === "-" && /[1-9]/.test(digits) ? "-" : "",
    whole: digits.slice(0, Math.max(point, 0)).replace(/^0+/, ""),
    fraction: digits.slice(Math.max(point, 0)),
  };
}
