/**
 * Carries one sort of value to and from a column's text. Decoding what `encode` gave must equal
 * decoding what the server prints for it, since a page goes on from the one and the next page from
 * the other. Both throw, through {@link refuse}, rather than change a value.
 */
export interface Codec {
  /** `before` is what the cell holds now, if anything. */
  encode(value: unknown, before?: string | null): string;
  decode(text: string): unknown;
}

/** Rejects a value. `reason` completes "the value …", and never quotes it. */
export function refuse(reason: string): never {
  throw new RangeError(reason);
}

// deno-lint-ignore no-control-regex
const UNSTORABLE = /[\u0000\p{Cs}]/u;

/** Gives back a string that PostgreSQL's text can hold. */
export function storableText(value: unknown): string {
  if (typeof value !== "string") refuse("is not a string");
  return UNSTORABLE.test(value) ? refuse("holds U+0000 or half a surrogate pair") : value;
}

/** A codec for strings, which `canonical` gives in the server's spelling. */
export function stringCodec(canonical: (text: string) => string = (text) => text): Codec {
  return { encode: (value) => canonical(storableText(value)), decode: (text) => text };
}

/** For `varchar(limit)`, or `char(limit)` when `padded`. */
export function boundedCodec(limit: number, padded: boolean): Codec {
  return stringCodec((text) => {
    if (!padded && text.length <= limit) return text;
    const length = text.length > 2 * limit ? Infinity : [...text].length;
    if (length > limit) refuse("is too long");
    return padded ? text + " ".repeat(limit - length) : text;
  });
}

/** For an enum type. */
export function enumCodec(labels: readonly string[]): Codec {
  const known = new Set(labels);
  return stringCodec((text) => known.has(text) ? text : refuse("is not one of the type's labels"));
}

/** For `uuid`, which is read back in lower case. */
export const uuidCodec: Codec = stringCodec((text) =>
  /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text)
    ? text.toLowerCase()
    : refuse("is not a UUID")
);

/** For `boolean`. */
export const booleanCodec: Codec = {
  encode: (value) => value === true ? "t" : value === false ? "f" : refuse("is not a boolean"),
  decode: (text) => text === "t",
};

/** For `bytea`, printed as hex. */
export const bytesCodec: Codec = {
  encode: (value) =>
    value instanceof Uint8Array
      ? `\\x${Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join("")}`
      : refuse("is not a Uint8Array"),
  decode: (text) => Uint8Array.from(text.slice(2).match(/../g) ?? [], (hex) => parseInt(hex, 16)),
};

const ELEMENT = /"([^"\\]*(?:\\.[^"\\]*)*)"|[^,]+/gs;

/** For an array of one dimension, whose elements may be null. */
export function arrayCodec(element: Codec): Codec {
  return {
    encode: (value) =>
      Array.isArray(value)
        ? arrayLiteral(Array.from(value, (item) => item === null ? null : element.encode(item)))
        : refuse("is not an array"),
    decode(text) {
      if (/^(\[|\{\{)/.test(text)) refuse("has several dimensions, or does not start at 1");
      return Array.from(text.slice(1, -1).matchAll(ELEMENT), ([bare, quoted]) => {
        if (quoted !== undefined) return element.decode(quoted.replace(/\\(.)/gs, "$1"));
        return bare === "NULL" || bare === "null" ? null : element.decode(bare);
      });
    },
  };
}

/** Writes texts as an SQL array. */
export function arrayLiteral(texts: readonly (string | null)[]): string {
  const quoted = texts.map((text) =>
    text === null ? "NULL" : `"${text.replace(/["\\]/g, "\\$&")}"`
  );
  return `{${quoted.join(",")}}`;
}
